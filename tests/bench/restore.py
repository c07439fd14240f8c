"""Times a restore's data phase beside a bare pipe. It wipes the guest's scratch disks."""

import os
import random
import statistics
import time
from collections import defaultdict

from rig import RIGHTS, sh, write_random

from lpreserver.config.model import Login
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.connect import connect_to_read
from lpreserver.replication.targets.link import Link
from lpreserver.restore import settle, tree
from lpreserver.restore.fetch import fetch
from lpreserver.restore.keys import Keyring
from lpreserver.restore.plan import Restoration

ROUNDS = 3
# Small datasets beside one of 512 MiB, and snapshots of each.
CASES = {"a system: 25 datasets, 3 snapshots": (24, 3), "one dataset, one snapshot": (0, 1)}


def data_phase(_):
    """What pc-sysinstall does between creating the pool and adapting the system, and its login."""
    with Link(lambda: connect_to_read(Login("localhost", "backupuser"))) as link:
        archive = tree.open_archive(link, "backup/old")
        job = Restoration(archive.backup, archive.choose(None), "fresh", with_origins=True)
        settle.settle(job, fetch(job, link, Watcher(), is_quiet=True).places, Keyring())


def pipe(label):
    sh(f"ssh backupuser@localhost zfs send -LcR backup/old@{label} | zfs receive -uF fresh")


def write_and_snapshot(datasets, size, label, chance):
    for name in datasets:
        write_random(f"/{name}/{label}", size, chance)
    sh(f"zfs snapshot -r tank/data@{label}")


def back_up(small, snapshots, chance):
    datasets = [f"tank/data/d{number}" for number in range(small)]
    sh(
        f"""
        for pool in $(zpool list -Ho name); do zpool destroy $pool; done; rm -rf /etc/lpreserver
        zpool create -f tank /dev/disk/by-id/virtio-scratch1
        zpool create -f -m none backup /dev/disk/by-id/virtio-scratch2
        zfs allow -u backupuser {RIGHTS} backup
        for name in tank/data {" ".join(datasets)}; do zfs create $name; done
        lpreserver replicate add localhost backupuser 22 tank/data backup manual --name old
        """
    )
    write_and_snapshot(["tank/data"], 512 << 20, 1, chance)
    for label in range(2, snapshots + 1):
        write_and_snapshot(datasets, 100 << 10, label, chance)
    sh("lpreserver replicate run; zpool destroy tank")


def seconds(tool, label):
    sh("zpool create -f -m none fresh /dev/disk/by-id/virtio-scratch3; zpool sync")
    start = time.monotonic()
    tool(label)
    elapsed = time.monotonic() - start
    listing = "zfs list -Hr -t snapshot -o guid {} | sort"
    if sh(listing.format("fresh")) != sh(listing.format("backup/old")):
        raise SystemExit(f"{tool.__name__} did not restore everything")
    sh("zpool destroy fresh")
    return elapsed


print("\n| Case | Tool | Seconds | Range | Time against the pipe |\n|---|---|---|---|---|")
for case, (small, snapshots) in CASES.items():
    back_up(small, snapshots, random.Random(os.urandom(8)))
    times = defaultdict(list)
    for turn in range(ROUNDS):
        for tool in (data_phase, pipe)[:: -1 if turn % 2 else 1]:
            times[tool].append(seconds(tool, snapshots))
    for tool, taken in times.items():
        median, spread = statistics.median(taken), f"{min(taken):.1f}-{max(taken):.1f}"
        ratio = median / statistics.median(times[pipe])
        print(f"| {case} | {tool.__name__} | {median:.1f} | {spread} | {ratio:.2f}x |", flush=True)
