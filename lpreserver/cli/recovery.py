"""`replicate restore` and `recovery-sheet`."""

import sys
from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import at_option, dataset_argument, dataset_name, load_config
from lpreserver.cli.routes import host_argument, route_that_carries, routes_of
from zfscore.errors import Problem
from zfscore.terminal import (
    counted,
    dry_run_option,
    echo_json,
    echo_warnings,
    json_option,
    printable,
    require_root,
    size_text,
)

if TYPE_CHECKING:
    from lpreserver.restore.moments import Moment


@click.command()
@dataset_argument
@click.argument("new", callback=dataset_name)
@host_argument
@at_option
@click.option("--no-children", is_flag=True, help="Only DATASET itself.")
@click.option("--no-history", is_flag=True, help="Only the one snapshot.")
@click.option("--allow-missing", is_flag=True, help="Also if some children lack that snapshot.")
@dry_run_option
@json_option
def restore(
    dataset: str,
    new: str,
    host: str | None,
    moment: "Moment | None",
    no_children: bool,
    no_history: bool,
    allow_missing: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Fetch DATASET, with its children and snapshots, into the new dataset NEW.

    DATASET is its name on this machine, and may be gone. Run it again to resume.
    """
    from lpreserver.cli.reports import TerminalWatcher
    from lpreserver.replication.targets.connect import read_from
    from lpreserver.replication.targets.link import Link
    from lpreserver.restore import tree
    from lpreserver.restore.state import Incomplete

    route = route_that_carries(load_config(), dataset, host)
    require_root()
    with Link(lambda: read_from(route)) as link:
        archive = tree.open_archive(link, route.root, dataset, with_children=not no_children)
        # Without a time, newer snapshots are no reason to start again.
        begun = None if moment else tree.unfinished_point(new)
        state = archive.carried_on(begun, allow_missing=allow_missing) if begun else None
        try:
            state = state or archive.choose(moment, allow_missing=allow_missing)
        except Incomplete as problem:
            problem.try_next = "To take what is there, add --allow-missing."
            raise
        job = tree.as_copy(archive, state, new)._replace(with_history=not no_history)
        size, warnings = tree.check_room(job), [Problem(note) for note in state.notes]
        if not dry_run:
            is_quiet = not sys.stderr.isatty()
            warnings += tree.restore_copy(job, new, link, TerminalWatcher(), is_quiet=is_quiet)

    datasets = [
        job._replace(destination=new).renamed(member.entry.name) for member in state.members
    ]
    if as_json:
        point = state.point and {"snapshot": state.point.label, "created": state.point.created}
        found = {"dry_run": dry_run, "datasets": datasets, "bytes": size, **(point or {})}
        echo_json(found | {"warnings": [warning.as_dict() for warning in warnings]})
    else:
        verb = "Would restore" if dry_run else "Restored"
        amount = f"{counted(len(datasets), 'dataset')}, {size_text(size)}"
        click.echo(f"{verb} {dataset} ({state.title}) as {new}: {amount}.")
    echo_warnings(warnings)


@click.command("recovery-sheet")
@click.argument("dataset", required=False, callback=dataset_name)
@host_argument
@json_option
def recovery_sheet(dataset: str | None, host: str | None, as_json: bool) -> None:
    """Print what a restore onto a new machine will ask. It holds no secret."""
    from lpreserver.restore.bootable import doubts
    from lpreserver.restore.sheet import make_sheet

    config = load_config()
    routes = routes_of(config, dataset, host)
    require_root()
    sheets = [make_sheet(config, route) for route in routes]
    if as_json:
        echo_json([sheet._asdict() for sheet in sheets])
    else:
        click.echo(printable("\n\n\n".join("\n".join(sheet.lines()) for sheet in sheets)))
    echo_warnings(
        Problem(f"No replication to {sheet.target} has finished, so there may be no backup yet.")
        for sheet in sheets
        if not sheet.last_complete
    )
    echo_warnings(doubt for route in routes for doubt in doubts(config, route))
