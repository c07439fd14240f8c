"""Finding the targets that a command line means."""

from typing import TYPE_CHECKING

import click

from zfscore.errors import Problem

if TYPE_CHECKING:
    from lpreserver.config.model import Config, Route

host_argument = click.argument("host", required=False)


def routes_of(config: "Config", dataset: str | None, host: str | None) -> list["Route"]:
    routes = [r for r in config.routes if dataset in (None, r.dataset)]
    routes = [route for route in routes if host is None or route.answers_to(host)]
    if not routes:
        what = f"{dataset or 'This machine'} has no target{f' {host}' if host else ''}."
        above = [r.dataset for r in config.routes if (dataset or "").startswith(f"{r.dataset}/")]
        why = f"It is below {above[0]}, which has one; name that instead." if above else ""
        raise Problem(what, why, "See: lpreserver replicate list")
    return routes


def one_route(config: "Config", dataset: str, host: str | None) -> "Route":
    routes = routes_of(config, dataset, host)
    if len(routes) > 1:
        choices = ", ".join(route.destination for route in routes)
        raise Problem(f"{dataset} has several targets.", try_next=f"Add one as HOST: {choices}")
    return routes[0]


def route_that_carries(config: "Config", dataset: str, host: str | None) -> "Route":
    """Like `one_route`, but also for a child of a replicated dataset."""
    from zfscore.names import upwards

    tops = {r.dataset for r in config.routes if host is None or r.answers_to(host)}
    return one_route(config, next((top for top in upwards(dataset) if top in tops), dataset), host)
