"""Which routes are to run now."""

import shlex
from collections.abc import Collection, Iterable
from datetime import tzinfo

from lpreserver.config.model import Config, Route
from lpreserver.lastrun import LastRun
from zfscore.errors import Problem


def carries(config: Config, route: Route, datasets: Collection[str]) -> bool:
    return any(map(config.scope("replication-exclude", route.dataset).covers, datasets))


def idle_routes(config: Config, routes: Iterable[Route]) -> list[Problem]:
    """A warning for each route that waits for scheduled snapshots which will never come."""
    tops = [schedule.dataset for schedule in config.schedules]
    scopes = [config.scope("snapshot-exclude", top) for top in tops]
    return [
        Problem(
            f"Replication to {route.destination} will not start by itself.",
            f"sync follows scheduled snapshots, and {route.dataset} has no schedule.",
            "Add the target with another TIME, or run: "
            + shlex.join(["lpreserver", "cronsnap", route.dataset, "start", "daily@22", "10"]),
        )
        for route in routes
        if route.time.text == "sync"
        and not carries(config, route, tops)
        and not any(scope.covers(route.dataset) for scope in scopes)
    ]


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
