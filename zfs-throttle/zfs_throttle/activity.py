"""What the throttle does over a short time, from the module's statistics."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_KSTATS = Path("/proc/spl/kstat/zfs")
_LOOKS = 10


class Waits(NamedTuple):
    per_second: float
    mean_ns: float


class PoolActivity(NamedTuple):
    name: str
    # Only the patch publishes it, and only while it delays.
    dirty: int | None
    waits_per_second: float
    # Half of the waits, and 99% of them, were no longer than this: a power of two nanoseconds.
    median_wait: int | None
    long_wait: int | None
    # Small and large transactions, which only the patch counts.
    kinds: dict[str, Waits]
    # Bytes per second.
    writers: dict[str, float]


class Activity(NamedTuple):
    # Data that has no place on disk yet, in all pools. Blocks in flight can count twice.
    dirty_estimate: int
    stops_per_second: float
    log_delays_per_second: float
    pools: list[PoolActivity]
    # How many of its threads each process had waiting, on average. Only root can see that.
    waiting: dict[str, float]


def observe(pool: str | None, seconds: float) -> Activity:
    pools = [pool] if pool else imported_pools()
    start, before = time.monotonic(), _counters(pools)
    waiting: Counter[str] = Counter()
    for look in range(1, _LOOKS + 1):
        if not os.geteuid():
            waiting.update(_waiting_processes())
        time.sleep(max(0, start + seconds * look / _LOOKS - time.monotonic()))
        if time.monotonic() > start + seconds:
            break
    elapsed, after = time.monotonic() - start, _counters(pools)
    rates = {
        group: {
            key: max(0, value - before[group].get(key, value)) / elapsed
            for key, value in values.items()
        }
        for group, values in after.items()
    }
    return Activity(
        int(_read(_KSTATS / "arcstats")["anon_size"]),
        rates["", "dmu_tx"]["dmu_tx_dirty_over_max"],
        rates["", "dmu_tx"]["dmu_tx_wrlog_delay"],
        [_pool_activity(name, rates, after[name, "iostats"]) for name in pools],
        {process: seen / look for process, seen in waiting.most_common()},
    )


def delays_so_far() -> int:
    return int(_read(_KSTATS / "dmu_tx")["dmu_tx_dirty_delay"])


def imported_pools() -> list[str]:
    return sorted(file.parent.name for file in _KSTATS.glob("[!$]*/state"))


def _pool_activity(
    name: str, rates: Mapping[tuple[str, str], dict[str, float]], latest: dict[str, int]
) -> PoolActivity:
    histogram = {int(key.split()[0]): n for key, n in rates[name, "dmu_tx_assign"].items()}
    total, stats = sum(histogram.values()), rates[name, "iostats"]

    def bound(share: float) -> int | None:
        reached = (t for t in histogram if sum(n for u, n in histogram.items() if u <= t) >= share)
        return min(reached) if total else None

    kinds = {
        kind: Waits(count, stats[f"delay_{kind}_nsecs"] / count if count else 0)
        for kind in ("small", "large")
        if (count := stats.get(f"delay_{kind}_count")) is not None
    }
    written = sorted(rates[name, "written"].items(), key=lambda pair: -pair[1])
    writers = {dataset: speed for dataset, speed in written if speed}
    is_delaying = any(waits.per_second for waits in kinds.values())
    dirty = latest["delay_dirty_bytes"] if is_delaying else None
    return PoolActivity(name, dirty, total, bound(total / 2), bound(total * 0.99), kinds, writers)


def _counters(pools: list[str]) -> dict[tuple[str, str], dict[str, int]]:
    def numbers(file: Path) -> dict[str, int]:
        return {key: int(value) for key, value in _read(file).items()}

    counters = {("", "dmu_tx"): numbers(_KSTATS / "dmu_tx")}
    for pool in pools:
        for name in ("dmu_tx_assign", "iostats"):
            counters[pool, name] = numbers(_KSTATS / pool / name)
        # The file leaves out the buckets above the longest wait so far.
        buckets = {f"{1 << power} ns": 0 for power in range(42)}
        counters[pool, "dmu_tx_assign"] = buckets | counters[pool, "dmu_tx_assign"]
        datasets = filter(None, map(_read, (_KSTATS / pool).glob("objset-*")))
        counters[pool, "written"] = {d["dataset_name"]: int(d["nwritten"]) for d in datasets}
    return counters


def _read(file: Path) -> dict[str, str]:
    """A name in 31 columns, a type in 4 and the value. It is empty if its owner has gone."""
    try:
        lines = file.read_text().splitlines()[2:]
    except OSError:
        return {}
    return {line[:31].strip(): line[37:] for line in lines}


def _waiting_processes() -> Iterator[str]:
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):
                with open(f"/proc/{process}/task/{thread}/stack", "rb") as stack:
                    if b" dmu_tx_wait+" in stack.read():
                        name = os.fsdecode(Path("/proc", process, "comm").read_bytes()).strip()
                        yield f"{name} ({process})"
