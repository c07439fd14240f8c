"""What cron runs: every job that is due, or was missed."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from multiprocessing.connection import wait

from lpreserver.config.model import Config
from lpreserver.scheduler.job import Job, Result
from lpreserver.scheduler.jobs import Health, later_jobs, snapshot_jobs
from lpreserver.scheduler.worker import Worker


def run_due(config: Config) -> Iterator[tuple[Job, Result]]:
    """Snapshots come first, so that no transfer delays them. While one takes long, later runs of
    this pass it by, and see to the rest.
    """
    snapshotted: list[str] = []
    for job, result in _side_by_side(config, snapshot_jobs(config), ()):
        snapshotted += result.snapshotted
        yield job, result
    jobs = [job for job in later_jobs(config) if job.is_ready()]
    yield from _side_by_side(config, jobs, [j for j in jobs if j.follows(config, snapshotted)])
    yield from _side_by_side(config, [Health()], ())


def _side_by_side(
    config: Config, jobs: Sequence[Job], prompted: Collection[Job]
) -> Iterator[tuple[Job, Result]]:
    with ExitStack() as stack:
        running = {job: stack.enter_context(closing(Worker(job))) for job in jobs}
        for job, worker in running.items():
            worker.begin(config, job in prompted)
        while running:
            ready = wait([worker.replies for worker in running.values()])
            for job in [job for job, worker in running.items() if worker.replies in ready]:
                worker = running.pop(job)
                yield job, worker.result()
                worker.stop()
