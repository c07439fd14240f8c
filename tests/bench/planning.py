"""The time and memory of planning, from the text of both listings on. It needs no ZFS."""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import time

from lpreserver.config.model import Scope
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.stamps import STAMP, Owner, Stamp
from lpreserver.replication.state import FULL_RIGHTS, Remote, Source
from lpreserver.replication.tidy import plan_tidy
from lpreserver.retention import stamped
from zfscore.listing import parse_tree
from zfscore.model import Dataset

SNAPSHOTS, KEPT, ROUNDS = 100, 90, 3


def listings(top, count, seed, *, is_replica):
    """The replica lacks the newest snapshot, and each of its snapshots has a txg of its own."""
    chance, datasets, versions = random.Random(seed), [], []
    labels = [stamped("auto", 1e9 + hour * 3600) for hour in range(SNAPSHOTS)]
    for number in range(count):
        name = f"{top}/{chance.randbytes(6).hex()}" if number else top
        guid, *guids = (chance.getrandbits(64) for _ in range(SNAPSHOTS + 1))
        datasets.append(f"{name}\tguid\t-\t{guid + is_replica}\n{name}\ttype\t-\tfilesystem\n")
        if is_replica:
            datasets.append(f"{name}\t{STAMP}\tlocal\t{Stamp(guid, 'live', True)}\n")
        versions.append(
            "".join(
                f"{name}@{labels[n]}\t{guids[n]}\t{1000 + n * count + number * is_replica}\n"
                for n in range(SNAPSHOTS - is_replica)
            )
        )
    return "".join(datasets), "".join(versions)


def plan_once(count, seed):
    trees, seconds = [], 0
    for top, is_replica in (("tank/data", False), ("backup/machine", True)):
        texts = listings(top, count, seed, is_replica=is_replica)
        start = time.process_time()
        trees.append(parse_tree(*texts))
        seconds += time.process_time() - start
        del texts
    start = time.process_time()
    source = Source("0" * 8, Owner("machine", "tank/data"), Scope("tank/data"), trees[0])
    remote = Remote(Dataset("backup", 1), "backup/machine", trees[1], FULL_RIGHTS)
    plan = plan_replication(source, remote, Exceptions())
    tidy = plan_tidy(source, remote, (), KEPT, time.time())
    seconds += time.process_time() - start
    if (len(plan.transfers), len(tidy.expired)) != (count, count * (SNAPSHOTS - 1 - KEPT)):
        raise SystemExit("The plan is wrong")
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(seed):
    print(f"seed {seed}\n\n| Datasets | Snapshots on each side | Seconds | Range | Peak MiB |")
    print("|---|---|---|---|---|")
    for count in (1000, 10_000):
        command = [sys.executable, __file__, "--once", str(count), "--seed", str(seed)]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(ROUNDS)]
        times, peaks = zip(*runs, strict=True)
        print(
            f"| {count:,} | {count * SNAPSHOTS:,} | {statistics.median(times):.2f} | "
            f"{min(times):.2f}-{max(times):.2f} | {max(peaks):.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", type=int, metavar="DATASETS")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    options = parser.parse_args()
    if options.once:
        plan_once(options.once, options.seed)
    else:
        main(options.seed)
