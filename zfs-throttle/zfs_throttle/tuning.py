"""Settings that suit a pool's speed."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from zfs_throttle import initramfs, parameters
from zfs_throttle.parameters import DEFAULT_SCALE, DIRTY_MAX, LOG_MAX, SCALE, Throttle
from zfs_throttle.scratch import room_in, scratch, too_little_room
from zfscore.errors import Problem
from zfscore.files import ensure_file
from zfscore.shell import LOCAL, run
from zfscore.terminal import size_text

FILE = Path("/etc/modprobe.d/zfs-throttle.conf")
_HEADER = "# zfs-throttle 1. Written by `zfs-throttle tune --apply`, removed by `tune --reset`.\n"
_MIB = 1 << 20
_BUFFER_SECONDS = 10
_LEAST_BUFFER = 128 * _MIB
_MEASURING_SECONDS = 4


class Advice(NamedTuple):
    value: int
    reason: str


def usual_dirty_max() -> int:
    """What the module chooses when it is loaded, in OpenZFS's arc_init()."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    share = memory * parameters.read("zfs_dirty_data_max_percent") // 100
    return min(share, parameters.read(parameters.DIRTY_CEILING))


def recommend(throttle: Throttle, speed: int, block: int, most_dirty: int) -> dict[str, Advice]:
    buffer = _buffer(speed, most_dirty)
    return {
        DIRTY_MAX: buffer,
        LOG_MAX: Advice(2 * buffer.value, "Twice the dirty data limit, as OpenZFS has it."),
        SCALE: _patched_scale(speed, throttle.unit)
        if throttle.unit
        else _stock_scale(speed, block),
    }


def _buffer(speed: int, most: int) -> Advice:
    wanted = speed * _BUFFER_SECONDS // _MIB * _MIB
    if max(wanted, _LEAST_BUFFER) >= most:
        return Advice(most, "OpenZFS's own choice for this much memory; the pool keeps up with it.")
    gain = "With less waiting to be written, snapshots and syncs end sooner."
    if wanted < _LEAST_BUFFER:
        return Advice(_LEAST_BUFFER, f"The least that holds several 16 MiB blocks. {gain}")
    return Advice(wanted, f"What the pool writes in {_BUFFER_SECONDS} s. {gain}")


def _stock_scale(speed: int, block: int) -> Advice:
    time_each = 10**9 * block // speed
    reason = f"The time that the pool takes for one of its {size_text(block)} blocks."
    if time_each > parameters.LONGEST_DELAY:
        reason += " That is more than the longest delay, so only the patch can smooth its writes."
    return Advice(max(1, min(time_each, parameters.LONGEST_DELAY)), reason)


def _patched_scale(speed: int, unit: int) -> Advice:
    """The curve is flattest from a fifth to three quarters of its way: x from 1/4 to 3."""
    time_each = min(10**9 * unit // speed, parameters.LONGEST_DELAY)
    least, most = time_each // (3 * 4), int(time_each / (0.25 * 1.25))
    if least <= DEFAULT_SCALE <= most:
        return Advice(DEFAULT_SCALE, "The default, whose delay is gentle at this speed.")
    where = "the limit" if least > DEFAULT_SCALE else "where delays begin"
    reason = f"At this speed the default settles close to {where}, where the delay is jumpy."
    return Advice(max(1, least if least > DEFAULT_SCALE else most), reason)


def measure_speed(pool: str) -> int:
    """Writes more and more, until getting it onto the disks takes long enough to time."""
    data, size = os.urandom(_MIB), 16
    with scratch(pool, {"data": _MIB}, size * _MIB) as folder:
        room = room_at_first = room_in(pool) // _MIB
        while True:
            run(LOCAL, "zpool", "sync", pool)
            start = time.monotonic()
            with (folder / "data" / str(size)).open("wb", buffering=0) as file:
                for _ in range(size):
                    file.write(data)
            run(LOCAL, "zpool", "sync", pool)
            elapsed, room = time.monotonic() - start, room - size
            if elapsed >= _MEASURING_SECONDS:
                return round(size * _MIB / elapsed)
            if 2 * size > room:
                problem = too_little_room(pool, 4 * size * _MIB, room_at_first * _MIB)
                problem.try_next = "Give its speed with --speed."
                raise problem
            size *= 2


def apply(values: Mapping[str, int]) -> None:
    for place, text in _other_settings():
        for name in values:
            if re.search(rf"\b{name}=", text.replace("-", "_")):
                raise Problem(
                    f"{place} sets {name} too.", "Nothing was changed.", "Remove it there first."
                )
    options = " ".join(f"{name}={value}" for name, value in values.items())
    ensure_file(FILE, f"{_HEADER}options zfs {options}\n")
    parameters.write(values)
    initramfs.update()


def reset() -> dict[str, int]:
    """Returns OpenZFS's defaults, if it has gone back to them."""
    most = usual_dirty_max()
    values = {DIRTY_MAX: most, LOG_MAX: 2 * most, SCALE: DEFAULT_SCALE} if FILE.exists() else {}
    parameters.write(values)
    FILE.unlink(missing_ok=True)
    initramfs.update()
    return values


def _other_settings() -> Iterator[tuple[str, str]]:
    yield "The kernel's command line", Path("/proc/cmdline").read_text(errors="replace")
    for folder in ("/etc", "/run", "/usr/local/lib", "/usr/lib"):
        for file in Path(folder).glob("modprobe.d/*.conf"):
            if file != FILE:
                yield str(file), re.sub(r"(?m)^\s*#.*", "", file.read_text(errors="replace"))
