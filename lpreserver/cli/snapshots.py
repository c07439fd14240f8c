"""Listing, removing and reverting snapshots, in both of the original's spellings."""

import shlex

import click

from lpreserver.cli import schedules
from lpreserver.cli.common import RULE, dataset_argument, load_config, recursive_option
from lpreserver.cli.take import create, label_of, scope_of
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    counted,
    dry_run_option,
    echo_json,
    echo_warnings,
    finish,
    json_option,
    require_root,
    yes_option,
)


@click.command()
@dataset_argument
@json_option
def listsnap(dataset: str, as_json: bool) -> None:
    """List the snapshots of DATASET, oldest first."""
    from lpreserver.snapshots.comments import list_with_comments

    snapshots = list_with_comments(dataset)
    if as_json:
        echo_json([snapshot._asdict() for snapshot in snapshots])
    else:
        rows = [f"{snapshot.name}\t\t{snapshot.comment or ''}" for snapshot in snapshots]
        click.echo("\n".join(["Snapshot\t\tComment", RULE, *rows]))


@click.command()
@dataset_argument
@click.argument("name", metavar="SNAPSHOT")
@recursive_option
@yes_option
@dry_run_option
def rmsnap(dataset: str, name: str, recursive: bool | None, yes: bool, dry_run: bool) -> None:
    """Destroy a snapshot of DATASET and of its children.

    One that is held or has a clone stays, and is reported.
    """
    from lpreserver import log
    from lpreserver.snapshots.protection import protected
    from lpreserver.snapshots.revert import snapshots_named
    from lpreserver.snapshots.take import datasets_of
    from zfscore import lzc
    from zfscore.errors import why_kept

    label = label_of(dataset, name)
    snapshots = snapshots_named(
        datasets_of(scope_of(load_config(), dataset, recursive)), dataset, label
    )
    kept = protected(snapshots)
    doomed = [snapshot.name for snapshot in snapshots if snapshot.name not in kept]
    if doomed:
        click.echo("\n  ".join(["These snapshots will be lost:", *doomed]))
    if doomed and not dry_run:
        require_root()
        confirm("Destroy them?", yes)
        refused = lzc.destroy_snapshots(doomed)
        kept |= {name: why_kept(code) for name, code in refused.items()}
        destroyed = counted(len(doomed) - len(refused), "snapshot")
        log.info(f"removed {dataset}@{label}: {destroyed}")
        click.echo(f"Destroyed {destroyed}.")
    finish([Problem(f"{name} stays: {why}.") for name, why in kept.items()])


@click.command()
@dataset_argument
@click.argument("name", metavar="SNAPSHOT")
@recursive_option
@yes_option
@dry_run_option
def revertsnap(dataset: str, name: str, recursive: bool | None, yes: bool, dry_run: bool) -> None:
    """Return DATASET and its children to a snapshot.

    All changes and snapshots since are lost. It refuses if one of those is held or has a clone.
    """
    from lpreserver import log
    from lpreserver.snapshots.revert import apply_revert, check_revert, plan_revert
    from lpreserver.snapshots.take import datasets_of
    from zfscore import holds

    label = label_of(dataset, name)
    datasets = datasets_of(scope_of(load_config(), dataset, recursive))
    reverts = plan_revert(datasets, dataset, label)
    check_revert(reverts)
    click.echo("This will be lost:")
    for revert in reverts:
        click.echo(f"  every change to {revert.snapshot.dataset} since @{label}")
        for later in [*revert.later_snapshots, *revert.later_bookmarks]:
            click.echo(f"  {later.name}")
    for other in datasets:
        if not other.snapshot(label):
            click.echo(f"{other.name} has no such snapshot, and stays as it is.")
    if any(holds.is_ours(b.label) for revert in reverts for b in revert.later_bookmarks):
        resolve = shlex.join(["lpreserver", "replicate", "resolve", dataset])
        remedy = f"Replication will stop until you run: {resolve}"
        echo_warnings([Problem("A replica has the later snapshots, and keeps them.", "", remedy)])
    if dry_run:
        return

    require_root()
    confirm("Revert?", yes)
    failures = []
    for revert in reverts:
        try:
            apply_revert(revert)
            log.info(f"reverted to {revert.snapshot.name}")
            click.echo(f"Reverted to {revert.snapshot.name}.")
        except Problem as problem:
            failures.append(problem)
    finish(failures)


snapshot = click.Group(
    "snapshot",
    {
        "create": create,
        "list": listsnap,
        "remove": rmsnap,
        "revert": revertsnap,
        "start": schedules.start,
        "stop": schedules.stop,
    },
    help="Create, list, remove or revert snapshots.",
)
