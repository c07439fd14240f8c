"""create, snapshot, destroy, rename and rollback."""

from typing import TYPE_CHECKING

import click

from beadm.cli.common import (
    MENU_UPDATED,
    agrees,
    change,
    look,
    running_or_default,
    succeed,
)
from zfscore.errors import Problem
from zfscore.terminal import counted, echo_warnings, json_option, require_root

if TYPE_CHECKING:
    from beadm.removal import Removal

_UNDONE = "This action cannot be undone (y/[n]): "


@click.command()
@click.option("-e", "source", metavar="BE[@SNAP]", help="Clone this, not the running environment.")
@click.option(
    "-r", is_flag=True, expose_value=False, help="Accepted: children are always included."
)
@click.option("-a", "activate", is_flag=True, help="Activate it too.")
@click.option("-t", "once", is_flag=True, help="Boot it once, next time.")
@click.option("-d", "description", default="", metavar="TEXT", help="Describe it.")
@click.option("-o", "options", multiple=True, metavar="PROP=VALUE", help="Set a ZFS property.")
@click.option("-p", "pool", metavar="POOL", help="Accepted if it is the environments' pool.")
@json_option
@click.argument("name", metavar="NAME|BE@SNAP")
@click.pass_context
def create(
    context: click.Context,
    source: str | None,
    activate: bool,
    once: bool,
    description: str,
    options: tuple[str, ...],
    pool: str | None,
    as_json: bool,
    name: str,
) -> None:
    """Create a boot environment, or a snapshot of one."""
    from beadm import create as creating
    from beadm.destroy import clear_leftover

    if "@" in name:
        if source or activate or once or description or options:
            raise click.UsageError("A snapshot takes none of -e, -a, -t, -d and -o.")
        context.invoke(snapshot, name=name, as_json=as_json)
        return
    if activate and once:
        raise click.UsageError("-a and -t exclude each other.")
    properties = _properties(options, description)
    with change() as observed:
        if pool not in (None, observed.pool):
            raise Problem(f"All boot environments live in {observed.pool}")
        system = clear_leftover(observed, name, "create")
        source_name, at, label = (source or "").partition("@")
        origin = system.named(source_name) if source_name else running_or_default(system)
        if at and not label:
            raise click.UsageError("-e BE@SNAP lacks the snapshot's name.")
        warnings = creating.create(system, name, origin, label or None, properties)
        if activate or once:
            from beadm.activate import boot_once, make_default

            if once:
                warnings = boot_once(look(), name, becomes_default=False)
            else:
                warnings = make_default(look(), name)
    lines = [MENU_UPDATED, "Created successfully", *["Activated successfully"] * (activate or once)]
    succeed(as_json, warnings, *lines, created=name)


def _properties(options: tuple[str, ...], description: str) -> dict[str, str]:
    from beadm import records

    if not description.isprintable() or len(description) > 200:
        raise click.UsageError("A description is one line of at most 200 characters.")
    properties = {key: value for key, _, value in (option.partition("=") for option in options)}
    for key, value in properties.items():
        if not value:
            raise click.UsageError(f"-o {key} lacks its =VALUE.")
        if key in ("mountpoint", "canmount") or key.startswith("beadm:"):
            raise click.UsageError(f"beadm sets {key} itself.")
    return properties | {records.DESCRIPTION: description}


@click.command()
@json_option
@click.argument("name", metavar="BE[@SNAP]")
def snapshot(as_json: bool, name: str) -> None:
    """Take a snapshot of a boot environment."""
    from beadm.create import take_snapshot, unused_label

    name, at, label = name.partition("@")
    with change(needs_menu=False) as system:
        environment = system.named(name)
        taken = take_snapshot(environment, label if at else unused_label(environment))
    succeed(as_json, [], "Created successfully", created=taken[0])


@click.command()
@click.option("-F", "sure", is_flag=True, help="Do not ask, and unmount it if it is mounted.")
@click.option("-f", "unmount", is_flag=True, help="Unmount it if it is mounted.")
@click.option("-o", "with_origin", is_flag=True, help="Destroy its origin even if you named it.")
@click.option("-s", is_flag=True, expose_value=False, help="Accepted: its snapshots always go.")
@json_option
@click.argument("name", metavar="BE[@SNAP]")
def destroy(sure: bool, unmount: bool, with_origin: bool, as_json: bool, name: str) -> None:
    """Destroy a boot environment, or one of its snapshots."""
    from beadm import destroy as destroying
    from beadm.changes import summary

    require_root()
    wanted, at, label = name.partition("@")
    # The question comes before the lock, which apt and kernel updates wait for.
    seen = look()
    environment = seen.named(wanted)
    preview = None if at else destroying.plan(seen, environment)
    # Looking inside makes this process's mounts private, which would defeat a later unmount.
    is_mounted = any(seen.mounted_at(dataset.name) for dataset in environment.datasets)
    if preview and not is_mounted and (files := destroying.unique_changes(seen, environment)):
        what = f"'{wanted}' has changes that the running environment lacks, in:"
        echo_warnings([Problem(what, "\n".join(summary(files, 20)))])
    if not sure:
        losses = _losses(preview) if preview else destroying.snapshots_named(environment, label)
        listed = [f"  {loss}" for loss in losses]
        if not agrees(*listed, f"Are you sure you want to destroy '{name}'?", _UNDONE):
            succeed(
                as_json, [], f"Boot environment '{name}' has not been destroyed", destroyed=None
            )
            return
        origin = environment.datasets[0].origin
        is_spare = preview and not preview.promotions
        if origin and is_spare and not (with_origin or destroying.is_automatic(origin)):
            with_origin = _agrees_on_origin(origin)

    with change() as system:
        current = system.named(wanted)
        if current.datasets[0].guid != environment.datasets[0].guid:
            raise Problem("Nothing was changed", f"'{wanted}' has been replaced meanwhile.")
        if at:
            destroying.destroy_snapshot(system, current, label)
            succeed(as_json, [], "Destroyed successfully", destroyed=name)
            return
        removal = destroying.plan(system, current)
        warnings = destroying.destroy(
            system, removal, unmount=sure or unmount, with_origin=with_origin
        )
    succeed(as_json, warnings, MENU_UPDATED, "Destroyed successfully", destroyed=name)


def _losses(removal: "Removal") -> list[str]:
    losses = []
    for dataset in removal.environment.datasets:
        count = sum(name.startswith(f"{dataset.name}@") for name in removal.snapshots)
        losses.append(dataset.name + f", with {counted(count, 'snapshot')}" * bool(count))
    return losses


def _agrees_on_origin(origin: str) -> bool:
    try:
        return agrees(f"It was created from the snapshot '{origin}'.", "Destroy that too (y/[n]): ")
    except Problem:
        return False


@click.command()
@json_option
@click.argument("old")
@click.argument("new")
def rename(as_json: bool, old: str, new: str) -> None:
    """Rename a boot environment, even the running one."""
    from beadm import rename as renaming

    with change() as system:
        warnings = renaming.rename(system, system.named(old), new)
    succeed(as_json, warnings, MENU_UPDATED, "Renamed successfully", renamed=new)


@click.command()
@click.option("-F", "sure", is_flag=True, help="Do not ask.")
@json_option
@click.argument("name", metavar="BE@SNAP")
@click.argument("label", required=False, metavar="")
def rollback(sure: bool, as_json: bool, name: str, label: str | None) -> None:
    """Return an idle boot environment to its newest snapshot."""
    from beadm.rollback import plan_rollback, roll_back

    require_root()
    name, _, attached = name.partition("@")
    if not (label := attached or label):
        raise click.UsageError("Name the snapshot: BE@SNAP.")
    seen = look()
    plan_rollback(seen, seen.named(name), label)
    if not sure and not agrees(f"All changes to '{name}' since '{label}' will be lost.", _UNDONE):
        succeed(
            as_json, [], f"Boot environment '{name}' has not been rolled back", rolled_back=None
        )
        return
    with change() as system:
        warnings = roll_back(system, system.named(name), label)
    succeed(as_json, warnings, MENU_UPDATED, "Rolled back successfully", rolled_back=name)
