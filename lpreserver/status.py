"""The newest snapshot and the newest replicated one of every job, read from the local pools."""

from typing import NamedTuple

from lpreserver import lastrun
from lpreserver.config.model import Config, Route
from lpreserver.snapshots.plan import last_sent
from zfscore import pools
from zfscore.listing import list_tree
from zfscore.model import Dataset
from zfscore.names import pool_of


class Status(NamedTuple):
    dataset: str
    exists: bool
    route: Route | None
    last_snapshot: str | None
    last_sent: str | None
    last_run: lastrun.LastRun | None


def statuses(config: Config) -> list[Status]:
    names = sorted({job.dataset for job in config.schedules} | {r.dataset for r in config.routes})
    tree, found = list_tree(names, recursive=False), []
    for name in names:
        dataset = tree.get(name, Dataset(name, 0))
        newest = dataset.snapshots[-1].label if dataset.snapshots else None
        status = Status(name, name in tree, None, newest, None, None)
        found += [
            status._replace(route=r, last_sent=_sent(dataset, r), last_run=lastrun.load(r))
            for r in config.routes
            if r.dataset == name
        ] or [status]
    return found


def full_pools(config: Config) -> dict[str, int]:
    """The scheduled pools that are fuller than `duwarn`, with their percentage."""
    ours = {pool_of(schedule.dataset) for schedule in config.schedules}
    used = pools.capacities() if ours else {}
    return {pool: used[pool] for pool in sorted(ours) if used.get(pool, 0) > config.settings.duwarn}


def _sent(dataset: Dataset, route: Route) -> str | None:
    if not (bookmark := last_sent(dataset, route.id)):
        return None
    labels = (snapshot.label for snapshot in dataset.snapshots if snapshot.guid == bookmark.guid)
    return next(labels, f"#{bookmark.label}")
