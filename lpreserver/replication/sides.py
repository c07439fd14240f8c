"""A connection to a target, with both sides observed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lpreserver.config.model import Config, Route
from lpreserver.replication import ownership
from lpreserver.replication.observe import observe_remote, observe_source
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.targets.base import Target
from lpreserver.replication.targets.connect import connect
from lpreserver.replication.targets.link import Link
from zfscore.condition import check_not_suspended
from zfscore.errors import Problem
from zfscore.names import pool_of
from zfscore.threads import Background


class Sides(NamedTuple):
    source: Source
    remote: Remote
    target: Target


@contextmanager
def both_sides(config: Config, route: Route, *, check: bool = True) -> Iterator[Sides]:
    with Link(lambda: connect(route)) as link:
        yield observe_sides(route, start_reading(config, route), link, check=check)


def start_reading(config: Config, route: Route) -> Background[Source]:
    check_not_suspended(pool_of(route.dataset))
    scope = config.scope("replication-exclude", route.dataset)
    return Background(lambda: observe_source(route, scope))


def observe_sides(
    route: Route, reading: Background[Source], link: Link, *, check: bool = True
) -> Sides:
    """Connects if need be, while the source is read."""
    try:
        target = link.target
    except Problem:
        reading.result()  # A missing dataset is the plainer cause.
        raise
    remote = observe_remote(route, target)
    sides = Sides(reading.result(), remote, target)
    if check:
        ownership.check_place(route, sides.source, remote)
    return sides
