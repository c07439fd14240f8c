"""`versions` and `restore`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import at_option, load_config
from lpreserver.cli.routes import route_that_carries
from lpreserver.files.shelf import Place, Shelf, local_shelf, locate
from zfscore.errors import Problem
from zfscore.terminal import (
    echo_json,
    echo_warnings,
    finish,
    json_option,
    printable,
    require_root,
    size_text,
)

if TYPE_CHECKING:
    from lpreserver.restore.moments import Moment

path_argument = click.argument("path", type=click.Path(path_type=Path, readable=False))
from_option = click.option(
    "--from", "host", metavar="HOST", help="Look in the replica on that target. Needs root."
)


@contextmanager
def _shelf(place: Place, host: str | None, moment: "Moment | None") -> Iterator[Shelf]:
    if host is None:
        yield local_shelf(place)
        return
    from lpreserver.cli.reports import TerminalWatcher
    from lpreserver.files.replica import replica_shelf

    require_root()
    route = route_that_carries(load_config(), place.mount.source, host)
    is_quiet = not sys.stderr.isatty()
    with replica_shelf(place, route, moment, TerminalWatcher(), is_quiet=is_quiet) as shelf:
        yield shelf


def _minute(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


@click.command()
@path_argument
@from_option
@json_option
def versions(path: Path, host: str | None, as_json: bool) -> None:
    """List the distinct versions of a file or folder, also a deleted one.

    Each is shown with the newest snapshot that has it, which `restore --at` takes.
    """
    from lpreserver.files.versions import versions_on

    place = locate(path)
    with _shelf(place, host, None) as shelf:
        found = versions_on(shelf)
    if not found:
        from lpreserver.files.bring import ELSEWHERE

        what = f"{place.path} is not in any snapshot of {place.mount.source}."
        raise Problem(what, try_next=ELSEWHERE)
    if as_json:
        echo_json(
            [
                {
                    **{key: getattr(looks, key) for key in ("kind", "size", "modified")},
                    "current": is_current,
                    "snapshots": [{"name": s.label, "created": s.created} for s in snapshots],
                }
                for looks, snapshots, is_current in found
            ]
        )
        return
    click.echo(f"{'Modified':<16}  {'Size':>10}  {'Last seen':<16}  Snapshot")
    for looks, snapshots, is_current in found:
        last, size = snapshots[-1], size_text(looks.size)
        row = f"{_minute(looks.modified)}  {size:>10}  {_minute(last.created)}  {last.label}"
        click.echo(row + "  (as it is now)" * is_current)


@click.command()
@path_argument
@at_option
@click.option("--to", metavar="DEST", help="Put it there instead.")
@click.option("--overwrite", is_flag=True, help="Replace files. A folder keeps those added since.")
@from_option
@json_option
def restore(
    path: Path,
    moment: "Moment | None",
    to: str | None,
    overwrite: bool,
    host: str | None,
    as_json: bool,
) -> None:
    """Bring back a file or folder with its owner, mode, ACLs and extended attributes.

    By default it comes from the newest snapshot that has it.
    """
    from lpreserver.files.bring import bring_back, destination_for

    place = locate(path)
    destination = destination_for(place.path, to, overwrite=overwrite)
    with _shelf(place, host, moment) as shelf:
        source, _, left_out, is_empty = bring_back(shelf, moment, destination)
    if as_json:
        echo_json({"path": str(destination), "snapshot": source.label, "left_out": left_out})
    else:
        click.echo(
            printable(f"Restored {destination} from {source.label} of {_minute(source.created)}.")
        )
    if is_empty:
        hint = "If it was a dataset of its own, use: lpreserver replicate restore"
        echo_warnings([Problem("That folder is empty in the snapshot.", try_next=hint)])
    why = "It is a dataset of its own" + (
        "." if host else ", and unmounted or without that snapshot."
    )
    remedy = "Restore its folder by itself, once it is mounted."
    finish([Problem(f"The files of {name} are missing from it.", why, remedy) for name in left_out])
