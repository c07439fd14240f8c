"""Which routes are to run now."""

import shlex
from collections.abc import Collection, Iterable
from datetime import tzinfo

from lpreserver import retention
from lpreserver.config.model import Config, Route, Schedule
from lpreserver.lastrun import LastRun
from lpreserver.timing import DAY, HOUR, Timing
from zfscore.condition import check_not_suspended
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.names import is_within, pool_of

_PLUGGED_IN_EVERY = 14 * DAY


def carries(config: Config, route: Route, datasets: Collection[str]) -> bool:
    return any(map(config.scope("replication-exclude", route.dataset).covers, datasets))


def idle_routes(config: Config, routes: Iterable[Route]) -> list[Problem]:
    """A warning for each route that waits for scheduled snapshots which will never come."""
    return [
        Problem(
            f"Replication to {route.destination} will not start by itself.",
            f"sync follows scheduled snapshots, and {route.dataset} has no schedule.",
            "Add the target with another TIME, or run: "
            + shlex.join(["lpreserver", "cronsnap", route.dataset, "start", "daily@22", "10"]),
        )
        for route in routes
        if route.time.text == "sync" and not feeding(config, route)
    ]


def is_due(
    timing: Timing, last: LastRun | None, newest_snapshot: float, now: float, zone: tzinfo | None
) -> bool:
    """Whether a transfer has missed its time. `newest_snapshot` is the last scheduled one's."""
    if timing.text == "manual":
        return False
    if last and last.needs_retry:
        return True
    if timing.period:
        return timing.is_due(last.started if last else 0, now, zone)
    return bool(newest_snapshot) and not (last and newest_snapshot <= last.started <= now)


def newest_snapshot(config: Config, route: Route, now: float) -> float:
    """A snapshot can be left waiting by a run that was still busy, or by a power cut."""
    below = [s.dataset for s in config.schedules if is_within(s.dataset, route.dataset)]
    try:
        check_not_suspended(pool_of(route.dataset))
        tree = list_tree([route.dataset, *below], recursive=False)
    except Problem:
        return now  # The run will name the cause.
    return retention.newest_time((s for d in tree.values() for s in d.snapshots), now)


def overdue_after(config: Config, route: Route) -> int:
    """The age at which a route's last good run is too old; 0 for never."""
    if route.overdue is not None:
        return route.overdue
    if route.time.text == "plug":
        return _PLUGGED_IN_EVERY
    period = period_of(config, route)
    return period and 2 * period + HOUR + DAY * bool(route.window)


def period_of(config: Config, route: Route) -> int:
    """The seconds between its runs, if all goes well; 0 if it has no rhythm."""
    periods = [route.time.period]
    if route.time.text in ("sync", "plug"):
        periods = [schedule.frequency.period for schedule in feeding(config, route)]
    return min(filter(None, periods), default=0)


def feeding(config: Config, route: Route) -> list[Schedule]:
    return [
        schedule
        for schedule in config.schedules
        if carries(config, route, [schedule.dataset])
        or config.scope("snapshot-exclude", schedule.dataset).covers(route.dataset)
    ]
