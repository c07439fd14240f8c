"""The commands that only report."""

import click

from beadm.cli.common import look, running_or_default
from zfscore.errors import Problem
from zfscore.terminal import echo_json, json_option, printable, require_root

_SORT_KEY = click.Choice(
    [
        *("name", "creation", "date", "origin", "space", "used", "usedbydataset", "usedds"),
        *("usedbysnapshots", "usedsnap", "usedbyrefreservation", "usedrefreserv"),
    ]
)


@click.command("list")
@click.option("-a", "-d", "datasets", is_flag=True, help="Show datasets and origins.")
@click.option("-s", "snapshots", is_flag=True, help="Show snapshots too.")
@click.option("-D", "alone", is_flag=True, help="Show space as if the others were gone.")
@click.option("-H", "bare", is_flag=True, help="No header; fields separated by tabs.")
@click.option("-c", "-k", "ascending", type=_SORT_KEY, metavar="PROP", help="Sort by PROP.")
@click.option("-C", "-K", "descending", type=_SORT_KEY, metavar="PROP", help="The same, reversed.")
@json_option
@click.argument("name", required=False, metavar="[BE]")
def list_(
    datasets: bool,
    snapshots: bool,
    alone: bool,
    bare: bool,
    ascending: str | None,
    descending: str | None,
    as_json: bool,
    name: str | None,
) -> None:
    """List the boot environments: N runs now, R is the default, T boots once."""
    from beadm import listing, notices

    system = look()
    view = listing.Listing(system, listing.read_snapshots(system, all_of_them=snapshots), alone)
    shown = [system.named(name)] if name else list(system.environments)
    if key := descending or ascending:
        shown.sort(key=view.sort_key(key), reverse=bool(descending))
    if as_json:
        echo_json([view.as_dict(environment, with_snapshots=snapshots) for environment in shown])
        return
    heading, groups = "BE", [("", [view.row(environment) for environment in shown])]
    if datasets or snapshots:
        heading = "BE/Dataset/Snapshot"
        groups = [(listing.title(e), view.details(e, with_snapshots=snapshots)) for e in shown]
    if bare:
        lines = ["\t".join(row.fields()).lstrip() for _, rows in groups for row in rows]
    else:
        lines = listing.table(heading, groups)
    click.echo("\n".join(lines))
    if notes := [f"{e.name}: {note}" for e in shown for note in notices.notes_on(system, e)]:
        click.echo(printable("\n".join([*[""] * (not bare), *notes])), err=bare)


@click.command()
def check() -> None:
    """Exit with 0 if this system uses boot environments."""
    try:
        is_ready = look().is_set_up
    except Problem:
        is_ready = False
    raise click.exceptions.Exit(0 if is_ready else 255)


@click.command()
@click.pass_context
def version(context: click.Context) -> None:
    """Print the version."""
    context.find_root().command.main(["--version"], standalone_mode=False)


@click.command()
@json_option
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", required=False)
def diff(as_json: bool, first: str, second: str | None) -> None:
    """List the packages that differ between A and B, by default the running environment."""
    from beadm import mounting, packages

    require_root()
    system = look()
    pair = [system.named(first), system.named(second) if second else running_or_default(system)]
    contents = []
    for environment in pair:
        with mounting.opened(system, environment) as root:
            contents.append(packages.installed(root))
    differences = packages.differences(*contents)
    if as_json:
        echo_json([difference._asdict() for difference in differences])
    elif differences:
        rows = [("Package", pair[0].name, pair[1].name)]
        rows += [(name, before or "-", after or "-") for name, before, after in differences]
        widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
        click.echo("\n".join(f"{a:<{widths[0]}} {b:<{widths[1]}} {c}" for a, b, c in rows))


@click.command()
@json_option
@click.argument("first", metavar="[A]", required=False)
@click.argument("second", metavar="[B]", required=False)
def changes(as_json: bool, first: str | None, second: str | None) -> None:
    """List the files that have changed in A since it parted from B.

    By default A is the environment that ran before, and B the running one.
    """
    from beadm import marks, records
    from beadm.changes import changed_files
    from beadm.model import last_booted

    require_root()
    system = look()
    entered = system.named(second) if second else running_or_default(system)
    previous = last_booted(e for e in system.environments if e is not entered)
    left = system.named(first) if first else previous
    paths = changed_files(system, left, entered) if left and left is not entered else []
    if paths is None:
        raise Problem("The two environments share no history, so every file may differ")
    if as_json:
        echo_json(paths)
    elif paths:
        click.echo("\n".join(printable(path).replace("\n", "?") for path in paths))
    else:
        click.echo(
            f"'{entered.name}' lacks no changes" if left else "No other environment has run",
            err=True,
        )
    if left is previous:
        marks.set_marks(entered, {records.LEFT_BEHIND: ""})
