"""The zfs module's throttle parameters, and the delays that follow from them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from zfscore.errors import Problem

FOLDER = Path("/sys/module/zfs/parameters")
DIRTY_MAX = "zfs_dirty_data_max"
DIRTY_CEILING = "zfs_dirty_data_max_max"
LOG_MAX = "zfs_wrlog_data_max"
START_PERCENT = "zfs_delay_min_dirty_percent"
SCALE = "zfs_delay_scale"
UNIT = "zfs_delay_unit_bytes"

# From OpenZFS's dsl_pool.c and dmu_tx.c, and from the patch.
DEFAULT_SCALE = 500_000
DEFAULT_UNIT = 128 << 10
LONGEST_DELAY = 100_000_000
SMALL_SIZE = 16 << 10


class Throttle(NamedTuple):
    dirty_max: int
    start_percent: int
    scale: int
    # None on a module without the patch.
    unit: int | None

    @property
    def start(self) -> int:
        return self.dirty_max * self.start_percent // 100

    def delay(self, dirty: int, size: int) -> float:
        """The nanoseconds for one write, without those of the writes that queue before it."""
        if dirty <= self.start:
            return 0
        x = (dirty - self.start) / max(self.dirty_max - dirty, 1)
        flat = min(self.scale * x, LONGEST_DELAY)
        if not self.unit or size <= SMALL_SIZE:
            return flat
        per_unit = min(self.scale * x * (1 + x), LONGEST_DELAY)
        return max(flat, per_unit * size / max(self.unit, SMALL_SIZE))


def has(name: str) -> bool:
    return (FOLDER / name).exists()


def read(name: str) -> int:
    if not FOLDER.exists():
        raise Problem("The zfs module is not loaded.", try_next="Load it with: modprobe zfs")
    return int((FOLDER / name).read_text())


def read_throttle() -> Throttle:
    unit = read(UNIT) if has(UNIT) else None
    return Throttle(read(DIRTY_MAX), read(START_PERCENT), read(SCALE), unit)


def write(values: Mapping[str, int]) -> None:
    for name, value in values.items():
        (FOLDER / name).write_text(str(value))


@contextmanager
def changed(values: Mapping[str, int]) -> Iterator[None]:
    before = {name: read(name) for name in values}
    try:
        write(values)
        yield
    finally:
        write(before)
