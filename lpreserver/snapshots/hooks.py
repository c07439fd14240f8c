"""The admin's commands that run before and after a snapshot, such as to quiesce a database."""

import os
import shlex
import signal
import subprocess
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from lpreserver.config.model import Config, Schedule
from zfscore.errors import Problem
from zfscore.shell import environment, last_words


@contextmanager
def around(config: Config, datasets: Collection[str]) -> Iterator[dict[str, Problem]]:
    """Runs the hooks of each schedule whose dataset is in the snapshot, and gives their failures.

    A failed `before` stops nothing, since a snapshot as after a power cut is better than none.
    `after` runs however the block ends.
    """
    failed: dict[str, Problem] = {}

    def run(schedule: Schedule, moment: str, command: str) -> None:
        if command and (why := _failure(schedule, moment, command)):
            what = f"The hook {moment} the snapshot of {schedule.dataset} failed."
            remedy = shlex.join(["lpreserver", "mksnap", schedule.dataset])
            taken = "The snapshot went ahead without it. " * (moment == "before")
            failed.setdefault(schedule.dataset, Problem(what, why, f"{taken}Try it with: {remedy}"))

    with ExitStack() as afterwards:
        for schedule in sorted(config.schedules, key=lambda schedule: schedule.dataset):
            if schedule.dataset in datasets:
                afterwards.callback(run, schedule, "after", schedule.after)
                run(schedule, "before", schedule.before)
        yield failed


def _failure(schedule: Schedule, moment: str, command: str) -> str:
    variables = environment() | {"LPRESERVER_DATASET": schedule.dataset, "LPRESERVER_HOOK": moment}
    # Not a pipe, since `before` may leave a process behind that holds a lock until `after`.
    with open(os.memfd_create("hook"), "wb") as output:
        process = subprocess.Popen(
            ["sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=variables,
            start_new_session=True,
        )
        try:
            status = process.wait(schedule.hooktimeout)
            verdict = f"It ended with status {status}." if status else ""
        except subprocess.TimeoutExpired:
            verdict = f"It was killed after {schedule.hooktimeout} s."
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(5)
        said = last_words(output.fileno())
        return f'{verdict} It said: "{said}".' if verdict and said else verdict
