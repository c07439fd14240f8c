"""`exclude`, `rmexclude` and `listexclude`, which `cronsnap` and `replicate` both have."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import dataset_argument, load_config
from zfscore.errors import Problem
from zfscore.terminal import echo_json, echo_warnings, json_option, require_root

if TYPE_CHECKING:
    from lpreserver.config.model import ExcludeList


def add_exclude_commands(group: click.Group, kind: "ExcludeList", activity: str) -> None:
    children_argument = click.argument("children", nargs=-1, required=True, metavar="CHILD...")

    @group.command(help=f"Leave children of DATASET, and all below them, out of its {activity}.")
    @dataset_argument
    @children_argument
    def exclude(dataset: str, children: tuple[str, ...]) -> None:
        from lpreserver.config import values
        from lpreserver.config.edit import editing
        from lpreserver.due import carries
        from lpreserver.restore.bootable import doubts
        from zfscore.listing import list_tree, no_such_dataset

        require_root()
        names = [values.child(dataset, child) for child in children]
        existing = list_tree([dataset, *names], recursive=False, history=False)
        if dataset not in existing:
            raise no_such_dataset(dataset)
        with editing() as editor:
            before = editor.config.scope(kind, dataset).excluded
            editor.set_excludes(kind, dataset, sorted({*before, *names}))
        for name in names:
            click.echo(f"Excluded from the {activity} of {dataset}: {name}")
        echo_warnings(Problem(f"{n} does not exist yet.") for n in names if n not in existing)
        if kind == "snapshot-exclude" and any(
            carries(editor.config, route, names) for route in editor.config.routes
        ):
            echo_warnings([Problem("Only snapshots are replicated, so its backup stops too.")])
        config = load_config()
        echo_warnings(doubt for route in config.routes for doubt in doubts(config, route))

    @group.command(help=f"Include children of DATASET in its {activity} again.")
    @dataset_argument
    @children_argument
    def rmexclude(dataset: str, children: tuple[str, ...]) -> None:
        from lpreserver.config import values
        from lpreserver.config.edit import editing

        require_root()
        names = [values.child(dataset, child) for child in children]
        with editing() as editor:
            before = editor.config.scope(kind, dataset).excluded
            for name in set(names) - set(before):
                raise Problem(
                    f"{name} is not excluded.", f"Excluded: {', '.join(before) or 'none'}."
                )
            editor.set_excludes(kind, dataset, [name for name in before if name not in names])
        for name in names:
            click.echo(f"No longer excluded from the {activity} of {dataset}: {name}")

    @group.command(help=f"List what is left out of the {activity} of DATASET.")
    @dataset_argument
    @json_option
    def listexclude(dataset: str, as_json: bool) -> None:
        excluded = load_config().scope(kind, dataset).excluded
        if as_json:
            echo_json(excluded)
        elif excluded:
            click.echo("\n".join(excluded))
