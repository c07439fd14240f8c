"""The newest snapshot and the newest replicated one of every job, read on this machine."""

from typing import NamedTuple

from lpreserver import due, lastrun
from lpreserver.config.model import Config, Route
from lpreserver.snapshots.plan import last_sent
from zfscore import pools
from zfscore.listing import list_tree
from zfscore.model import Dataset
from zfscore.names import pool_of


class Status(NamedTuple):
    dataset: str
    route: Route | None
    last_snapshot: str | None
    last_sent: str | None
    last_run: lastrun.LastRun | None
    problems: list[str]


def statuses(config: Config) -> list[Status]:
    names = sorted({job.dataset for job in config.schedules} | {r.dataset for r in config.routes})
    tree, found = list_tree(names, recursive=False), []
    for name in names:
        dataset = tree.get(name, Dataset(name, 0))
        problems = [] if name in tree else ["The dataset does not exist."]
        if config.schedule_of(name) and (job := lastrun.load(lastrun.schedule_id(name))):
            problems.append(f"The last snapshot job failed:\n{job.message}")
        newest = dataset.snapshots[-1].label if dataset.snapshots else None
        status = Status(name, None, newest, None, None, problems)
        routes = [route for route in config.routes if due.carries(config, route, [name])]
        found += [_with_route(config, status, dataset, route) for route in routes] or [status]
    return found


def full_pools(config: Config) -> dict[str, int]:
    """The scheduled pools that are fuller than `duwarn`, with their percentage."""
    ours = {pool_of(schedule.dataset) for schedule in config.schedules}
    used = pools.capacities() if ours else {}
    return {pool: used[pool] for pool in sorted(ours) if used.get(pool, 0) > config.settings.duwarn}


def _with_route(config: Config, status: Status, dataset: Dataset, route: Route) -> Status:
    run, sent, problems = lastrun.load(route.id), None, list(status.problems)
    if bookmark := last_sent(dataset, route.id):
        labels = (s.label for s in dataset.snapshots if s.guid == bookmark.guid)
        sent = next(labels, f"#{bookmark.label}")
    if run and run.outcome not in ("ok", "new"):
        # The top dataset may be further on than the children that failed.
        sent = (run.complete or None) if dataset.name == route.dataset else sent
        ended = "has not finished." if run.outcome == "unfinished" else "failed:"
        problems.append(f"The last run to {route.destination} {ended}\n{run.message}".strip())
    problems += map(str, due.idle_routes(config, [route]))
    return status._replace(route=route, last_sent=sent, last_run=run, problems=problems)
