"""Compares the throttle with the patch off and on. It wipes the guest's scratch disks."""

import argparse
import os
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

from rig import sh
from zfs_throttle import fio, parameters
from zfs_throttle.parameters import DEFAULT_UNIT, DIRTY_MAX, LOG_MAX, SCALE, START_PERCENT, UNIT

KIB, MIB = 1 << 10, 1 << 20
RANDOM = {"rw": "randwrite"}
VOLUME = {"folder": "/dev/zvol/slow", "filename": "volume", "direct": 1}
MODES = {
    "stock": {UNIT: 0},
    "patched": {UNIT: DEFAULT_UNIT},
    "stock, scale 50,000,000": {UNIT: 0, SCALE: 50_000_000},
    "stock, scale 6,250,000": {UNIT: 0, SCALE: 6_250_000},
    "no delay": {UNIT: 0, START_PERCENT: 100},
}
# For 16 MiB even the longest delay is too short, so one larger scale stands for all.
MODES_TRIED = {"1M": 5, "16M": 3}


def large(count=4, block=MIB, folder="/slow/1M", **options):
    return fio.Writers("large", Path(folder), block, count, 1024 * MIB, options)


def small(count, folder="/slow/4K", **options):
    return fio.Writers("small", Path(folder), 4 * KIB, count, 256 * MIB, RANDOM | options)


def receive(ramp, seconds):
    """A write is each MiB of the stream that `zfs receive` takes."""
    command = ["zfs", "receive", "-u", f"slow/received-{time.time_ns()}"]
    latencies = Counter()
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as receiver,
        open("/fast/stream", "rb") as stream,
    ):
        # Enough to fill the dirty buffer and the receive's own queue.
        receiver.stdin.write(stream.read(180 * MIB))
        start = time.monotonic() + ramp
        while time.monotonic() < start + seconds:
            chunk, before = stream.read(MIB), time.monotonic()
            assert chunk, "the stream is too short"
            receiver.stdin.write(chunk)
            if before > start:
                latencies[round((time.monotonic() - before) * 1e9)] += 1
        elapsed = time.monotonic() - start
    return {"large": fio.Result(latencies.total() * MIB / elapsed, latencies)}


PACED = small(1, rate_iops=50)
MIXED = {
    "1M": ("4 KiB beside four 1 MiB writers", [large(), PACED]),
    "16M": ("4 KiB beside two 16 MiB writers", [large(2, 16 * MIB, "/slow/16M"), PACED]),
}
OTHERS = {
    "large": ("only large writes", [large()]),
    "small": ("only small writes", [small(4)]),
    "both": ("both kinds saturate", [large(), small(4)]),
    "partial": ("4 KiB into 128 KiB records", [large(), small(1, "/slow/128K", rate_iops=50)]),
    "sizes": (
        "1 MiB (small) beside 16 MiB",
        [large(1, 16 * MIB, "/slow/16M"), large(2)._replace(name="small")],
    ),
    "sync": ("synchronous writes", [large(sync=1), small(1, sync=1)]),
    "volume": (
        "a volume",
        [
            large(offset="1g", offset_increment="1g", **VOLUME),
            small(1, rate_iops=50, **VOLUME)._replace(block=16 * KIB),
        ],
    ),
    "receive": ("zfs receive", receive),
    "fast": ("an unthrottled disk", [large(folder="/fast/1M"), small(1, "/fast/4K", rate_iops=50)]),
}


def prepare():
    sh(
        """
        for pool in $(zpool list -Ho name); do zpool destroy $pool; done
        zpool create -f -O compression=off slow /dev/disk/by-id/virtio-slow
        zpool create -f -O compression=off fast /dev/disk/by-id/virtio-scratch1
        for size in 4K 128K 1M 16M; do zfs create -o recordsize=$size slow/$size; done
        for size in 4K 1M; do zfs create -o recordsize=$size fast/$size; done
        zfs create -s -V 6G slow/volume; udevadm settle
        """
    )
    parameters.write({DIRTY_MAX: 128 * MIB, LOG_MAX: 256 * MIB})


def make_stream():
    Path("/fast/1M/sent").write_bytes(os.urandom(MIB) * 700)
    sh("zfs snapshot fast/1M@sent; zfs send -L fast/1M@sent > /fast/stream; zpool sync")


def run(work, mode, ramp, seconds):
    with parameters.changed(MODES[mode]):
        results = work(ramp, seconds) if callable(work) else fio.measure(work, ramp, seconds)
    # An overwrite would be read first, or merge with a block that is still dirty.
    sh("rm -f /{slow,fast}/*/{large,small}.*")
    return results


def cells(results):
    if not results:
        return "| | "
    p99 = sorted((result.percentile(99) or float("inf")) / 1e6 for result in results)
    speed = statistics.median(result.bytes_per_second for result in results) / MIB
    return f"{statistics.median(p99):.1f} | {p99[0]:.1f}-{p99[-1]:.1f} | {speed:.2f} "


def compare(title, work, modes, rounds, ramp, seconds):
    taken = defaultdict(lambda: defaultdict(list))
    for turn in range(rounds):
        for mode in modes[:: -1 if turn % 2 else 1]:
            for kind, result in run(work, mode, ramp, seconds).items():
                taken[mode][kind].append(result)
    base = None
    for mode in modes:
        kinds = taken[mode]
        total = statistics.median(
            sum(result.bytes_per_second for result in results) / MIB
            for results in zip(*kinds.values(), strict=True)
        )
        both = "| ".join(cells(kinds.get(kind)) for kind in ("small", "large"))
        base = base or total
        print(f"| {title} | {mode} | {both}| {total:.2f} | {total / base:.0%} |", flush=True)
    sh("zpool sync")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(MIXED | OTHERS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cases = arguments.cases or [*MIXED, *OTHERS]
    prepare()
    if "receive" in cases:
        make_stream()
    print("| Workload | Throttle | Small p99, ms | Range | MiB/s | Large p99, ms | Range ", end="")
    print("| MiB/s | Total MiB/s | Of stock |\n" + "|---" * 10 + "|")
    for case in cases:
        modes = [*MODES][: MODES_TRIED.get(case, 2)]
        times = (15, 30) if case in MIXED else (5, 20)
        compare(*(MIXED | OTHERS)[case], modes, arguments.rounds, *times)


if __name__ == "__main__":
    main()
