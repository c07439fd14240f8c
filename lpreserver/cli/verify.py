"""`verify`."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import dataset_name, load_config
from lpreserver.cli.routes import host_argument, routes_of
from zfscore.terminal import echo_json, echo_warnings, finish, json_option, require_root

if TYPE_CHECKING:
    from lpreserver.config.model import Route


@click.command()
@click.argument("dataset", required=False, callback=dataset_name)
@host_argument
@click.option("--deep", is_flag=True, help="Have the target read every block back.")
@click.option("--drill", is_flag=True, help="Restore each dataset, and compare it with the source.")
@click.option(
    "--scratch", metavar="DATASET", callback=dataset_name, help="Where a drill puts its copies."
)
@click.option(
    "--schedule",
    metavar="FREQUENCY|off",
    help="Instead, do this regularly: weekly@6@03, monthly@01@02, a number of days and so on.",
)
@json_option
def verify(
    dataset: str | None,
    host: str | None,
    deep: bool,
    drill: bool,
    scratch: str | None,
    schedule: str | None,
    as_json: bool,
) -> None:
    """Prove that the replicas have every snapshot that they should, and a whole restore record."""
    from lpreserver.cli.reports import TerminalWatcher, echo_lines
    from lpreserver.verify.run import verify as verify_route

    config = load_config()
    routes = routes_of(config, dataset, host)
    asked = [r._replace(deep=deep, drill=drill, scratch=scratch or r.scratch) for r in routes]
    if schedule is not None:
        _schedule(asked, schedule)
        return
    require_root()
    verdicts = []
    for route, this in zip(routes, asked, strict=True):
        # A lesser check must not clear what the scheduled one has found.
        is_recorded = bool(route.verify) and deep >= route.deep and drill >= route.drill
        verdicts.append(verify_route(config, this, TerminalWatcher(), is_recorded=is_recorded))
        echo_lines(() if as_json else verdicts[-1].lines())
        echo_warnings(verdicts[-1].warnings)
    if as_json:
        echo_json([verdict.as_dict() for verdict in verdicts])
    finish([failure for verdict in verdicts for failure in verdict.failures])


def _schedule(routes: list["Route"], frequency: str) -> None:
    from lpreserver import lastrun, store
    from lpreserver.cli.schedules import warn_if_unserved
    from lpreserver.cli.scrubs import described
    from lpreserver.config import values
    from lpreserver.config.edit import editing

    timing = values.calendar(frequency)
    require_root()
    with editing() as editor:
        for route in routes:
            editor.put_route(route._replace(verify=timing))
    for route in routes:
        if timing:
            click.echo(f"{route.destination} will be verified: {described(timing)}.")
        else:
            store.forget(lastrun.id_of("verify", route.id))
            click.echo(f"{route.destination} is no longer verified regularly.")
    warn_if_unserved()
