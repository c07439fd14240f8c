"""What every job has in common: how it is asked, and how its result is told."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from lpreserver import lastrun, log
from lpreserver.config.model import Config
from lpreserver.health import monitor
from lpreserver.timing import Timing, beat_of
from zfscore.errors import Problem
from zfscore.locks import AlreadyRunning, locked

OFTEN = Timing("5min", seconds=300)


class Result(NamedTuple):
    """Empty if the job was not due."""

    lines: Sequence[str] = ()
    warnings: Sequence[Problem] = ()
    failures: Sequence[Problem] = ()
    # The datasets that got a snapshot.
    snapshotted: Sequence[str] = ()
    # Whether another process was at it, so that the job may still be due.
    was_busy: bool = False


class Job(ABC):
    """Two jobs are equal if the settings say the same about them."""

    # For the subject of a mail.
    title: ClassVar[str]

    @property
    def beat(self) -> Timing:
        """How often the daemon asks."""
        return beat_of([])

    @property
    @abstractmethod
    def records(self) -> list[str]:
        """Where a failure is noted that the job could not note itself."""

    def period(self, config: Config) -> int:
        return self.beat.seconds or 0

    def lock(self) -> AbstractContextManager[None]:
        """Taken before the first look at a pool, so that only one run can hang on it."""
        return locked(f"asking-{self.records[0]}", f"The {self.title.lower()} job")

    def is_ready(self) -> bool:
        """The daemon asks every second, so this must not touch ZFS."""
        return True

    def follows(self, config: Config, snapshotted: Sequence[str]) -> bool:
        return False

    @abstractmethod
    def run(self, config: Config, is_prompted: bool) -> Result:
        """A prompt says that there are new snapshots, or that a disk was plugged in."""

    def close(self) -> None:  # noqa: B027
        """Ends what was kept between runs."""


def carry_out(job: Job, config: Config, is_prompted: bool) -> Result:
    """Runs a job, and sees to it that the admin hears how it went."""
    try:
        with job.lock():
            result = job.run(config, is_prompted)
    except AlreadyRunning as problem:
        log.info(problem)
        return Result(was_busy=True)
    except Problem as problem:
        return failed(job, problem)
    except Exception as error:
        return failed(job, Problem(f"The {job.title.lower()} job failed.", repr(error)))
    if result.lines or result.warnings:
        is_frequent = job.period(config) < (OFTEN.seconds or 0)
        lines = () if result.failures or is_frequent else result.lines
        monitor.report_run(config, job.records[0], job.title, lines, result.warnings)
    return result._replace(
        warnings=[problem.plainly() for problem in result.warnings],
        failures=[problem.plainly() for problem in result.failures],
    )


def failed(job: Job, problem: Problem) -> Result:
    log.error(problem)
    for record in job.records:
        lastrun.end(record, lastrun.load_or_new(record), [problem])
    return Result(failures=[problem.plainly()])
