"""What cron runs: every job that is due, or was missed."""

import time
from collections import defaultdict
from collections.abc import Iterator

from lpreserver import due, lastrun, log, retention
from lpreserver.config.model import Config, Route
from lpreserver.replication.report import Report, Watcher
from lpreserver.snapshots.job import JobReport, run_job
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.locks import AlreadyRunning
from zfscore.names import is_within, pool_of

_DAY = 86400


def run_due(config: Config) -> Iterator[JobReport | Report]:
    """Snapshots come first, so that no transfer delays them."""
    by_pool = defaultdict(list)
    for schedule in config.schedules:
        by_pool[pool_of(schedule.dataset)].append(schedule.dataset)
    snapshotted = []
    for tops in by_pool.values():
        try:
            job = run_job(config, tops, only_if_due=True)
        except AlreadyRunning as problem:
            log.info(problem)
            continue
        except Problem as problem:
            log.error(problem)
            job = JobReport(tops, dry_run=False, failed={tops[0]: problem})
        snapshotted += job.datasets
        yield job

    for route in config.routes:
        last = lastrun.load(route.id)
        follows = route.time.text == "sync" and due.carries(config, route, snapshotted)
        on_time = follows or due.is_due(
            route, last, _newest_snapshot(config, route), time.time(), None
        )
        if on_time or due.is_unfinished(route, last):
            from lpreserver.replication.run import replicate

            report = replicate(config, route, Watcher())
            # An outage is reported at each scheduled time, not at each try in between.
            known = not on_time and report.interrupted and last and last.outcome == "interrupted"
            if report.skipped:
                yield from _remind_of_long_run(route)
            elif not known:
                yield report


def _remind_of_long_run(route: Route) -> Iterator[Report]:
    """Once a day, since a run that hangs keeps every later one from starting."""
    last = lastrun.load(route.id)
    if (
        last
        and last.outcome == "unfinished"
        and (days := int(time.time() - last.started) // _DAY) > 0
    ):
        what = f"Replication to {route.destination} has been running for over {days * 24} hours."
        if last.message != what:
            lastrun.save(route.id, last._replace(message=what))
            problem = Problem(
                what, "No newer snapshot is sent meanwhile.", "Check that it is moving."
            )
            log.error(problem)
            yield Report(route, failures=[problem], skipped=True)


def _newest_snapshot(config: Config, route: Route) -> float:
    """A snapshot can be left waiting by a run that was still busy, or by a power cut."""
    if route.time.text != "sync":
        return 0
    below = [s.dataset for s in config.schedules if is_within(s.dataset, route.dataset)]
    try:
        tree = list_tree([route.dataset, *below], recursive=False)
    except Problem:
        return time.time()  # The run will name the cause.
    times = (retention.scheduled_time(s.label) for d in tree.values() for s in d.snapshots)
    return max((taken for taken in times if taken and taken <= time.time()), default=0)
