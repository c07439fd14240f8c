"""Which routes are to run now."""

from collections.abc import Collection
from datetime import tzinfo

from lpreserver.config.model import Config, Route
from lpreserver.lastrun import LastRun


def carries(config: Config, route: Route, datasets: Collection[str]) -> bool:
    return any(map(config.scope("replication-exclude", route.dataset).covers, datasets))


def has_schedule(config: Config, route: Route) -> bool:
    tops = [schedule.dataset for schedule in config.schedules]
    above = any(config.scope("snapshot-exclude", top).covers(route.dataset) for top in tops)
    return above or carries(config, route, tops)


def is_due(
    route: Route, last: LastRun | None, newest_snapshot: float, now: float, zone: tzinfo | None
) -> bool:
    """Whether a route has missed its time. `newest_snapshot` is the last scheduled one's time."""
    if route.time.text == "manual":
        return False
    start = newest_snapshot if route.time.text == "sync" else route.time.period_start(now, zone)
    return bool(start) and not (last and (start or 0) <= last.started <= now)


def is_unfinished(route: Route, last: LastRun | None) -> bool:
    return route.time.text != "manual" and bool(
        last and last.outcome in ("interrupted", "unfinished")
    )
