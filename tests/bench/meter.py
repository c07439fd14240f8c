"""Timing a command, and counting what would cost time on any machine."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rig import sh

# A connection's mark says who spoke last. A packet that ends a write has the push flag.
_TURNS = """
table inet bench {
    counter turns {}
    chain out {
        type filter hook output priority 0;
        tcp sport 22 tcp flags & psh == psh ct mark set 1
        tcp dport 22 tcp flags & psh == psh ct mark 1 counter name turns ct mark set 0
    }
}
"""


class Cost(NamedTuple):
    seconds: float
    processes: int
    round_trips: int
    txgs: int


class Meter:
    def __init__(self, tracing):
        self._tracing = tracing

    def measure(self, command, pool, limit=None):
        """Returns the cost, and whether the command ended within `limit` seconds."""
        sh(f"zpool sync $(zpool list -Ho name | grep ^{pool.rpartition('-')[0]})")
        trips, txg = _round_trips(), _txg(pool)
        with tempfile.TemporaryFile() as said:
            programs, start = self._programs(), time.monotonic()
            shell = ["bash", "-eo", "pipefail", "-c", command]
            run = subprocess.Popen(shell, stdout=said, stderr=said, start_new_session=True)
            has_ended = _wait(run, limit)
            seconds, programs = time.monotonic() - start, self._programs() - programs
            if has_ended and run.returncode:
                said.seek(0)
                raise SystemExit(f"{command}\n{said.read().decode()[-3000:]}")
        # Less the shell that starts it.
        return Cost(seconds, programs - 1, _round_trips() - trips, _txg(pool) - txg), has_ended

    def _programs(self):
        stats = "".join(path.read_text() for path in self._tracing.glob("per_cpu/*/stats"))
        return sum(map(int, re.findall(r"(?m)^(?:entries|overrun): (\d+)", stats)))


def _wait(run, limit):
    try:
        run.wait(limit)
    except subprocess.TimeoutExpired:
        return False
    finally:
        if run.returncode is None:
            os.killpg(run.pid, signal.SIGKILL)
            run.wait()
    return True


def _round_trips():
    listing = json.loads(sh("nft -j list counter inet bench turns"))
    return listing["nftables"][-1]["counter"]["packets"]


def _txg(pool):
    return int(Path(f"/proc/spl/kstat/zfs/{pool}/txgs").read_text().splitlines()[-1].split()[0])


@contextmanager
def metering(rig):
    tracing = Path("/sys/kernel/tracing/instances", rig.folder.name)
    tracing.mkdir()
    try:
        (tracing / "events/sched/sched_process_exec/enable").write_text("1")
        sh(f"nft -f - <<'END'{_TURNS}END")
        yield Meter(tracing)
    finally:
        tracing.rmdir()
