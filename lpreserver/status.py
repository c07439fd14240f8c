"""The newest snapshot and the newest replicated one of every job, read on this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from lpreserver import due
from lpreserver.config.model import Config, Route
from lpreserver.health.alerts import Alert
from lpreserver.health.facts import Facts
from lpreserver.lastrun import LastRun
from lpreserver.progress import Progress
from lpreserver.snapshots.plan import last_sent
from zfscore.model import Dataset


class Status(NamedTuple):
    dataset: str
    route: Route | None
    last_snapshot: str | None
    last_sent: str | None
    last_run: LastRun | None
    problems: list[str]
    progress: Progress | None = None


def statuses(config: Config, facts: Facts, alerts: Sequence[Alert]) -> list[Status]:
    names = sorted({job.dataset for job in config.schedules} | {r.dataset for r in config.routes})
    found = []
    for name in names:
        dataset = facts.tree.get(name, Dataset(name, 0))
        problems = [a.text for a in alerts if a.subject == name and a.kind.startswith("snapshot")]
        if name not in facts.tree and not problems:
            problems = ["The dataset does not exist, or cannot be read."]
        newest = dataset.snapshots[-1].label if dataset.snapshots else None
        status = Status(name, None, newest, None, None, problems)
        routes = [route for route in config.routes if due.carries(config, route, [name])]
        found += [_with_route(facts, alerts, status, dataset, r) for r in routes] or [status]
    return found


def _with_route(
    facts: Facts, alerts: Sequence[Alert], status: Status, dataset: Dataset, route: Route
) -> Status:
    run, progress, sent = facts.runs.get(route.id), facts.running.get(route.id), None
    problems = [*status.problems, *(a.text for a in alerts if a.subject == route.destination)]
    if bookmark := last_sent(dataset, route.id):
        labels = (s.label for s in dataset.snapshots if s.guid == bookmark.guid)
        sent = next(labels, f"#{bookmark.label}")
    if run and run.needs_retry and dataset.name == route.dataset:
        # The top dataset may be further on than the children that failed.
        sent = run.complete or None
    if run and run.outcome in ("unfinished", "paused") and not progress:
        waits = f" It resumes in the window {route.window}." if run.outcome == "paused" else ""
        problems.append(f"The last run to {route.destination} has not finished.{waits}")
    return Status(status.dataset, route, status.last_snapshot, sent, run, problems, progress)
