"""Times replication beside its peers. It runs in the lab's guest, and wipes its scratch disks."""

import argparse
import pwd
import random
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RIGHTS = "create,receive,mount,userprop,destroy,send,hold"
OURS = ("agent", "plain")
FIRST, INCREMENT, NOTHING = "first copy", "one increment", "nothing to send"


class Cost(NamedTuple):
    seconds: float
    # Processes and threads, the kernel's own included.
    tasks: int
    target_txgs: int


def sh(script):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{script}\n{done.stdout}{done.stderr}")
    return done.stdout


def start_afresh(datasets, compression="lz4"):
    sh(
        f"""
        for pool in $(zpool list -Ho name); do zpool destroy $pool; done; rm -rf /etc/lpreserver
        zpool create -f tank /dev/disk/by-id/virtio-scratch1
        zpool create -f -m none backup /dev/disk/by-id/virtio-scratch2
        zfs allow -u backupuser {RIGHTS} backup
        for name in {" ".join(datasets)}; do zfs create -o compression={compression} $name; done
        for way in {" ".join(OURS)}; do
            lpreserver replicate add localhost backupuser 22 tank/data backup manual \\
                --name $way --transport $way
        done
        """
    )


def write_and_snapshot(datasets, size, label, chance):
    for name in datasets:
        with open(f"/{name}/{label}", "wb") as file:
            block = chance.randbytes(min(size, 8 << 20))
            for _ in range(size // len(block)):
                file.write(block)
    sh(f"zfs snapshot -r tank/data@{label}")


def command(tool, case):
    if tool in OURS:
        return f"lpreserver replicate run tank/data backup/{tool}"
    if tool == "bzfs":
        return (
            "bzfs tank/data backupuser@localhost:backup/bzfs --recursive --no-privilege-elevation"
        )
    which = "tank/data@1" if case == FIRST else "-i @1 tank/data@2"
    return f"zfs send -LcR {which} | ssh backupuser@localhost zfs receive -u backup/pipe"


def counters():
    stat = dict(line.split(maxsplit=1) for line in Path("/proc/stat").read_text().splitlines())
    txg = Path("/proc/spl/kstat/zfs/backup/txgs").read_text().splitlines()[-1].split()[0]
    return time.monotonic(), int(stat["processes"]), int(txg)


def check_replica(tool):
    listing = "zfs list -Hr -t snapshot -o guid {} | sort"
    if sh(listing.format("tank/data")) != sh(listing.format(f"backup/{tool}")):
        raise SystemExit(f"{tool} did not make a complete replica")


def measure(tool, case):
    sh("zpool sync")
    before = counters()
    sh(command(tool, case))
    cost = Cost(*(now - then for now, then in zip(counters(), before, strict=True)))
    check_replica(tool)
    print(f"  {case}, {tool}: {cost.seconds:.1f} s", flush=True)
    return cost


def compare(title, datasets, size, cases, tools, options):
    costs, chance = defaultdict(list), random.Random(options.seed)
    for turn in range(options.rounds):
        print(f"{title}, round {turn + 1}", flush=True)
        start_afresh(datasets)
        order = tools[turn % len(tools) :] + tools[: turn % len(tools)]
        for number, case in enumerate(cases, 1):
            if case != NOTHING:
                write_and_snapshot(datasets, size, number, chance)
            for tool in order:
                if (tool, case) != ("pipe", NOTHING):
                    costs[case, tool].append(measure(tool, case))

    peer = "bzfs" if "bzfs" in tools else "pipe"
    lines = [f"\n{title}; medians of {options.rounds}\n"]
    lines.append(f"| Case | Tool | Seconds | Range | Speed against {peer} | Tasks | Target txgs |")
    lines.append("|---|---|---|---|---|---|---|")
    for case, tool in ((case, tool) for case in cases for tool in tools if costs[case, tool]):
        times = [cost.seconds for cost in costs[case, tool]]
        seconds, tasks, txgs = map(statistics.median, zip(*costs[case, tool], strict=True))
        ratio = statistics.median(cost.seconds for cost in costs[case, peer]) / seconds
        lines.append(
            f"| {case} | {tool} | {seconds:.1f} | {min(times):.1f}-{max(times):.1f} | "
            f"{ratio:.2f}x | {tasks:.0f} | {txgs:.0f} |"
        )
    return lines


def resident_mib():
    """The memory of lpreserver and all its helpers, on the source's side and on the target's."""
    sides, receiver = [0, 0], pwd.getpwnam("backupuser").pw_uid
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            is_target = process.stat().st_uid == receiver
            if is_target or (process / "comm").read_text().strip() in ("lpreserver", "ssh", "zfs"):
                rollup = (process / "smaps_rollup").read_text()
                sides[is_target] += int(rollup.split("Pss:")[1].split()[0]) / 1024
    return sides


def memory(options):
    lines = ["\nPeak memory in MiB: the sum of all processes' proportional set sizes\n"]
    lines += ["| Case | Transport | Source | Target |", "|---|---|---|---|"]
    for case, datasets, size, compression in [
        ("100 streams of 900 KiB", tree(100, options), 900 << 10, "lz4"),
        ("one of 1 GiB, through lz4", ["tank/data"], 1 << 30, "off"),
    ]:
        start_afresh(datasets, compression)
        write_and_snapshot(datasets, size, 1, random.Random(options.seed))
        for tool in OURS:
            peaks = [0, 0]
            with subprocess.Popen(command(tool, FIRST).split(), stdout=subprocess.DEVNULL) as run:
                while run.poll() is None:
                    peaks = list(map(max, peaks, resident_mib()))
                    time.sleep(0.2)
            check_replica(tool)
            lines.append(f"| {case} | {tool} | {peaks[0]:.0f} | {peaks[1]:.0f} |")
    return lines


def tree(count, options):
    chance = random.Random(options.seed)
    return ["tank/data", *(f"tank/data/{chance.randbytes(4).hex()}" for _ in range(count - 1))]


def many(options):
    title, cases = "50 datasets, 100 KiB of new data in each", [FIRST, INCREMENT, NOTHING]
    return compare(title, tree(50, options), 100 << 10, cases, [*OURS, "bzfs", "pipe"], options)


def large(options):
    title = "One incompressible stream of 512 MiB"
    return compare(title, ["tank/data"], 512 << 20, [FIRST], [*OURS, "pipe"], options)


def main():
    parts = {"many": many, "large": large, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    options = parser.parse_args()
    print(
        f"{sh('zfs version').split()[0]}, {sh('bzfs --version').split(',')[0]}, seed {options.seed}"
    )
    print("\n".join(line for name in options.parts or parts for line in parts[name](options)))


if __name__ == "__main__":
    main()
