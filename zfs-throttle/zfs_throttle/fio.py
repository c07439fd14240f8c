"""Running fio, and the latencies that it saw."""

import json
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from zfscore.shell import Outcome


class Writers(NamedTuple):
    """Processes that write alike, each to a file of its own in `folder`."""

    name: str
    folder: Path
    block: int
    processes: int
    file_size: int
    # More of fio's options.
    options: Mapping[str, str | int] = {}


class Result(NamedTuple):
    bytes_per_second: float
    # How many writes took each number of nanoseconds.
    latencies: Mapping[int, int]

    @property
    def writes(self) -> int:
        return sum(self.latencies.values())

    def percentile(self, percent: float) -> int | None:
        """None if no write ended during the run."""
        times = sorted(self.latencies)
        reached = accumulate(self.latencies[time] for time in times)
        wanted = self.writes * percent / 100
        return next((time for time, n in zip(times, reached, strict=True) if n >= wanted), None)


def measure(groups: Sequence[Writers], ramp: int, seconds: int) -> dict[str, Result]:
    command = ["--output-format=json+", "--ioengine=psync", "--time_based", "--rw=write"]
    command += [f"--ramp_time={ramp}", f"--runtime={seconds}", "--fallocate=none", "--invalidate=0"]
    for group in groups:
        # To fio a colon separates folders.
        folder = str(group.folder).replace(":", "\\:")
        command += [f"--name={group.name}", f"--directory={folder}", f"--bs={group.block}"]
        command += [f"--numjobs={group.processes}", f"--size={group.file_size}"]
        command += [f"--{key}={value}" for key, value in group.options.items()]
    output = _run(command)
    # fio prints its notes before the report.
    jobs = json.loads(output[output.index("{") :])["jobs"]
    results = {}
    for group in groups:
        writes = [job["write"] for job in jobs if job["jobname"] == group.name]
        latencies: Counter[int] = Counter()
        for each in writes:
            latencies.update({int(t): n for t, n in each["clat_ns"].get("bins", {}).items()})
        results[group.name] = Result(sum(each["bw_bytes"] for each in writes), latencies)
    return results


def _run(options: list[str]) -> str:
    # As threads, its writers end with it.
    command, pipe = ["fio", "--thread", *options], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as fio:
        try:
            output, errors = fio.communicate()
        finally:
            # After an interruption, its files must be closed before their datasets can go.
            fio.kill()
            fio.wait()
    return Outcome(fio.returncode, output, errors).checked(["fio"])
