"""The `replicate` commands that can cost data on a target: `resolve`, `init`, `pruneremote`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import dataset_argument, load_config
from lpreserver.cli.routes import host_argument, one_route, route_that_carries
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    counted,
    dry_run_option,
    echo_warnings,
    finish,
    require_root,
    size_text,
    yes_option,
)

if TYPE_CHECKING:
    from lpreserver.config.model import Config, Route
    from lpreserver.replication.plan import Exceptions
    from lpreserver.replication.sides import Sides
    from lpreserver.replication.steps import Conflict
    from zfscore.model import Dataset


@click.command()
@dataset_argument
@host_argument
@click.option("--keep-aside", is_flag=True, help="Carry on, and keep the target's version too.")
@click.option("--discard", is_flag=True, help="Carry on, and destroy the target's version.")
@yes_option
@dry_run_option
def resolve(
    dataset: str, host: str | None, keep_aside: bool, discard: bool, yes: bool, dry_run: bool
) -> None:
    """Show where DATASET or its children and their replicas disagree, and settle it."""
    from lpreserver.replication import explain
    from lpreserver.replication import resolve as conflicts
    from lpreserver.replication.run import route_lock
    from lpreserver.replication.sides import both_sides

    if keep_aside and discard:
        raise click.UsageError("Choose either --keep-aside or --discard.")
    config = load_config()
    route = route_that_carries(config, dataset, host)
    require_root()
    with route_lock(route):
        with both_sides(config, route) as sides:
            if not (found := conflicts.find_conflicts(sides, dataset)):
                click.echo(f"{dataset} and its replica do not disagree.")
                return
            for conflict in found:
                _echo_conflict(conflict)
            if not (keep_aside or discard):
                command = explain.command(route, "resolve", dataset)
                choices = f"Choose one:\n{command} --keep-aside\n{command} --discard"
                raise Problem("Nothing was changed.", try_next=choices)

            if discard:
                _check_destructible(route, sides)
            decision = (conflicts.discard if discard else conflicts.keep_aside)(route, sides, found)
            if discard:
                changes = [
                    f"every change to {c.replica.name} since @{c.snapshot.label}"
                    for c in found
                    if c.snapshot
                ]
                _echo_losses(
                    route,
                    decision.lost_datasets,
                    [*changes, *(s.name for s in decision.lost_snapshots)],
                )
            if dry_run:
                return
            if discard:
                confirm("Discard it?", yes)
            for action in decision.actions:
                action()
        if keep_aside:
            click.echo(f"Kept aside: {', '.join(conflict.replica.name for conflict in found)}")
        _replicate(config, route, decision.exceptions)


@click.command()
@dataset_argument
@host_argument
@yes_option
def init(dataset: str, host: str | None, yes: bool) -> None:
    """Send everything again, into a new replica. The old one is kept beside it."""
    import shlex

    from lpreserver.replication.plan import Exceptions
    from lpreserver.replication.resolve import start_afresh
    from lpreserver.replication.run import route_lock
    from lpreserver.replication.sides import both_sides

    config, old = load_config(), None
    route = one_route(config, dataset, host)
    require_root()
    with route_lock(route):
        with both_sides(config, route) as sides:
            if sides.remote.tree:
                click.echo(
                    f"All of {dataset} will be sent again, and needs room beside {route.root}."
                )
                confirm("Start a new replica?", yes)
                route, old = start_afresh(route, sides)
                click.echo(f"The old replica is kept as {old}.")
        _replicate(config, route, Exceptions())
    if old:
        click.echo(
            f"When you no longer need it, on {route.machine}: zfs destroy -r {shlex.quote(old)}"
        )


@click.command()
@dataset_argument
@host_argument
@click.option("--orphans", is_flag=True, help="Instead, remove replicas whose source has gone.")
@click.option("--kept-aside", is_flag=True, help="Instead, remove what `resolve` has kept aside.")
@yes_option
@dry_run_option
def pruneremote(
    dataset: str, host: str | None, orphans: bool, kept_aside: bool, yes: bool, dry_run: bool
) -> None:
    """Apply the target's retention now, or remove leftovers from it."""
    from lpreserver.replication.run import route_lock
    from lpreserver.replication.sides import both_sides

    config = load_config()
    route = one_route(config, dataset, host)
    require_root()
    if not (orphans or kept_aside or config.keep_on(route)):
        raise Problem(
            "Nothing was pruned.",
            f"{route.destination} has no retention, so it keeps every snapshot.",
            "Set one by adding the target again with --keep N, --keep auto or --keep source.",
        )
    with route_lock(route), both_sides(config, route) as sides:
        _check_destructible(route, sides)
        if orphans or kept_aside:
            _remove_leftovers(route, sides, orphans, kept_aside, yes, dry_run)
        else:
            _apply_retention(config, route, sides, yes, dry_run)


def _check_destructible(route: "Route", sides: "Sides") -> None:
    if sides.target.is_append_only:
        why = f"{route.machine} is append-only: only its admin can remove anything."
        raise Problem("Nothing was changed.", why)


def _apply_retention(
    config: "Config", route: "Route", sides: "Sides", yes: bool, dry_run: bool
) -> None:
    import time

    from lpreserver import log
    from lpreserver.replication.tidy import expired_on_request

    source, remote, target = sides
    expired = expired_on_request(source, remote, config.keep_on(route), time.time())
    if not expired:
        click.echo("No snapshot has expired.")
        return
    _echo_losses(route, [], expired)
    if not dry_run:
        confirm("Destroy them?", yes)
        refused = target.destroy_snapshots(expired)
        pruned = f"{counted(len(expired) - len(refused), 'snapshot')} on {route.destination}"
        log.info(f"pruned {pruned}")
        click.echo(f"Pruned {pruned}.")
        finish([Problem(f"{name} stays: {why}.") for name, why in refused.items()])


def _remove_leftovers(
    route: "Route", sides: "Sides", orphans: bool, kept_aside: bool, yes: bool, dry_run: bool
) -> None:
    from lpreserver import log
    from lpreserver.replication.removal import leftovers, plan_removal, plan_succession, remove

    doomed = leftovers(sides.source, sides.remote, orphans, kept_aside)
    heirs, promoted = plan_succession(sides.remote, doomed)
    removal = plan_removal(promoted, doomed)
    echo_warnings(
        Problem(f"{name} stays.", "Other replicas are its children or its clones.")
        for name in removal.blocked
    )
    if not removal.order:
        click.echo("There is nothing to remove.")
        return
    _echo_losses(route, removal.order, [])
    if not dry_run:
        confirm("Destroy them?", yes)
        for heir in heirs:
            sides.target.promote(heir)
        for dataset in removal.order:
            remove(sides.target, dataset)
            log.info(f"removed {dataset.name} from {route.machine}")
            click.echo(f"Removed {dataset.name}.")


def _replicate(config: "Config", route: "Route", exceptions: "Exceptions") -> None:
    from lpreserver.cli.reports import TerminalWatcher, echo_lines
    from lpreserver.replication.run import replicate_locked
    from lpreserver.summaries import replication_lines

    report = replicate_locked(config, route, TerminalWatcher(), exceptions=exceptions)
    echo_lines(replication_lines(report))
    echo_warnings(report.warnings)
    finish(report.failures)


def _echo_conflict(conflict: "Conflict") -> None:
    from lpreserver.replication.explain import cause

    click.echo(f"{conflict.dataset.name}: {cause(conflict)}")
    here, there = conflict.dataset, conflict.replica
    for place, dataset, other in [("source", here, there), ("target", there, here)]:
        shared = {snapshot.guid for snapshot in other.snapshots}
        newest_shared = max((s.txg for s in dataset.snapshots if s.guid in shared), default=0)
        click.echo(f"  On the {place}, {dataset.name} has:")
        for snapshot in dataset.snapshots:
            if snapshot.txg >= newest_shared:
                click.echo(
                    f"    @{snapshot.label}{' (on both)' if snapshot.guid in shared else ''}"
                )
        if not dataset.snapshots:
            click.echo("    no snapshots")


def _echo_losses(route: "Route", datasets: Sequence["Dataset"], others: Sequence[str]) -> None:
    described = [
        f"{d.name} ({counted(len(d.snapshots), 'snapshot')}, "
        f"{size_text(int(d.properties['used']))} with its children)"
        for d in datasets
    ]
    click.echo("\n  ".join([f"On {route.machine}, this will be lost:", *described, *others]))
