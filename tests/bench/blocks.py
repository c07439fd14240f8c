"""Times resilvers by block size, and compression. The scratch disks do 100 operations a second."""

import os
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path

from rig import sh
from zfs_throttle.blocks import resilver_seconds

MIB = 1 << 20
ROUNDS, DATA, IOPS = 3, 256 * MIB, 100
DISK = "/dev/disk/by-id/virtio-scratch"


def timed(script):
    start = time.monotonic()
    sh(script)
    return time.monotonic() - start


def summary(times):
    return f"{statistics.median(times):.1f} | {min(times):.1f}-{max(times):.1f}"


def resilver(block):
    sh(f"zpool create -f -O compression=off -O recordsize={block} tank raidz {DISK}{{1,2,3}}")
    # Out of order, as on an aged pool: the file's order is not the disks'.
    offsets = random.Random(block).sample(range(0, DATA, block), DATA // block)
    data = os.urandom(block)
    with open("/tank/file", "wb", buffering=0) as file:
        for offset in offsets:
            os.pwrite(file.fileno(), data, offset)
    sh("zpool export tank; zpool import -d /dev/disk/by-id tank")
    allocated, times = int(sh("zpool list -Hpo allocated tank")), []
    for turn in range(ROUNDS):
        old, new = (f"{DISK}3", f"{DISK}4")[:: -1 if turn % 2 else 1]
        sh(f"zpool offline tank {old}")
        times.append(timed(f"zpool replace -f -w tank {old} {new}"))
        sh("zpool status tank | grep -E 'resilvered [0-9.]+M in .* with 0 errors'")
    sh("zpool destroy tank")
    worst = resilver_seconds(allocated, block, IOPS)
    print(f"| {block >> 10} KiB | {summary(times)} | {worst:.1f} |", flush=True)


def compression():
    """In memory, so that the processor is the limit."""
    sh(
        """
        cd /dev/shm; truncate -s 1G vdev; zpool create -f -O recordsize=1M tank $PWD/vdev
        tar -cf programs -C / usr/bin usr/lib/python3.13 usr/include; truncate -s '<96M' programs
        """
    )
    size = Path("/dev/shm/programs").stat().st_size
    writes, reads, ratios = defaultdict(list), defaultdict(list), {}
    for turn in range(ROUNDS):
        for kind in ("off", "lz4", "lzjb", "gzip")[:: -1 if turn % 2 else 1]:
            sh(f"zfs create -o compression={kind} -o primarycache=metadata tank/data")
            writes[kind].append(timed("cp /dev/shm/programs /tank/data; zpool sync tank"))
            reads[kind].append(timed("dd if=/tank/data/programs of=/dev/null bs=1M"))
            ratios[kind] = sh("zfs get -Ho value compressratio tank/data").strip()
            sh("cmp /dev/shm/programs /tank/data/programs; zfs destroy tank/data; zpool sync tank")
    print(f"\n{size // MIB} MiB of programs and source code")
    print("| Compression | Ratio | Write, seconds | Range | Read, seconds | Range |")
    print("|---" * 6 + "|")
    for kind, ratio in ratios.items():
        print(f"| {kind} | {ratio} | {summary(writes[kind])} | {summary(reads[kind])} |")


print("| Block size | Resilver, seconds | Range | Worst case by the formula |\n|---|---|---|---|")
for block_size in (128 << 10, MIB, 8 * MIB):
    resilver(block_size)
compression()
