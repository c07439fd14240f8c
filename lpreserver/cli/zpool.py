"""`zpool`: mirrors and replacement disks that boot."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from beadm.boot.publish import AbsentEsp
from lpreserver.mirror import apply, booting, plan
from lpreserver.mirror.rack import Rack, observe_rack
from zfscore import partitions
from zfscore.locks import locked
from zfscore.terminal import (
    confirm,
    dry_run_option,
    echo_json,
    echo_warnings,
    json_option,
    printable,
    require_root,
    yes_option,
)
from zfscore.vdevs import Vdev

pool_argument = click.argument("pool")
no_wait_option = click.option("--no-wait", is_flag=True, help="Return while the resilver runs.")


@click.group()
def zpool() -> None:
    """Mirror and replace a pool's disks, so that each of them boots.

    DISK may be a disk, its ZFS partition, or the name or GUID that `list` shows.
    """


@contextmanager
def _changing(pool: str) -> Iterator[Rack]:
    require_root()
    with locked(f"zpool-{pool}"):
        yield observe_rack(pool)


def _agree(joining: plan.Joining, purpose: str, yes: bool, dry_run: bool) -> None:
    if joining.partitions is not None:
        click.echo(printable("\n".join(partitions.describe(joining.disk, joining.partitions))))
    path, beside = joining.disk.path, joining.beside
    click.echo(f"{purpose} {beside.name}" if beside else f"{path} is in the pool; finishing up")
    echo_warnings(joining.warnings)
    if dry_run:
        raise click.exceptions.Exit
    if joining.partitions is not None:
        confirm(f"Erase {path}?", yes)


def _wait(pool: str, leaf: Vdev) -> None:
    apply.await_resilver(pool, leaf, is_quiet=False)
    click.echo(f"{leaf.name} has all its data.")


@zpool.command()
@pool_argument
@click.argument("disk")
@click.option("--to", metavar="DISK|VDEV", help="What to mirror, in a pool that is striped.")
@yes_option
@no_wait_option
@dry_run_option
def attach(pool: str, disk: str, to: str | None, yes: bool, no_wait: bool, dry_run: bool) -> None:
    """Erase DISK, and make it a mirror that boots. If it is cut short, run it again."""
    with _changing(pool) as rack:
        new = rack.whole_disk(disk)
        joining = plan.plan_attach(rack, new, to, apply.why_in_use(new))
        _agree(joining, "Make it a mirror of", yes, dry_run)
        leaf, warnings = apply.join(rack, joining, "attach")
    if joining.beside:
        click.echo(
            f"Added {disk} ({leaf.name}) to zpool {pool}. Resilver will begin automatically."
        )
    echo_warnings(warnings)
    if not no_wait:
        _wait(pool, leaf)


@zpool.command()
@pool_argument
@click.argument("named", nargs=-1, required=True, metavar="[OLD] NEW")
@yes_option
@no_wait_option
@dry_run_option
def replace(pool: str, named: tuple[str, ...], yes: bool, no_wait: bool, dry_run: bool) -> None:
    """Erase NEW, and put it in the place of OLD: by default, the one disk that has failed."""
    if len(named) > 2:
        raise click.UsageError(f"Expected one or two disks, but got {len(named)}.")
    old = named[0] if named[1:] else None
    with _changing(pool) as rack:
        new = rack.whole_disk(named[-1])
        joining = plan.plan_replace(rack, old, new, apply.why_in_use(new))
        _agree(joining, "Put it in the place of", yes, dry_run)
        going = joining.beside or (rack.find(old) if old else None)
        leaving = rack.disk_of(going) if going else rack.former_member(old)
        leaf, warnings = apply.join(rack, joining, "replace")
    if joining.beside:
        click.echo(f"Added {named[-1]} ({leaf.name}) to zpool {pool}.")
    if no_wait:
        echo_warnings(warnings)
        click.echo("Run this again after the resilver, to retire the old disk.")
        return
    _wait(pool, leaf)
    with _changing(pool):
        last = apply.finish_replacing(pool, leaf, leaving)
    # The first ones may be about the old disk's absence.
    echo_warnings([*(w for w in warnings if not isinstance(w, AbsentEsp)), *last])


@zpool.command()
@pool_argument
@click.argument("disk")
@yes_option
def detach(pool: str, disk: str, yes: bool) -> None:
    """Take DISK out of its mirror for good, and remove its boot loader.

    Its data cannot be imported afterwards. To keep a disk as a copy, take it offline.
    """
    with _changing(pool) as rack:
        if left := rack.former_member(disk):
            warnings = booting.retire(rack, left)
        else:
            leaf = rack.member(disk)
            plan.check_detachable(rack, leaf)
            plan.check_managed(rack)
            plan.check_leaving(rack, rack.disk_of(leaf), booting.bootable_esps(rack))
            # Another whole copy remains, so scripts need no flag.
            if leaf.is_working and sys.stdin.isatty():
                confirm(f"{pool} loses its copy on {leaf.name}. Detach it?", yes)
            warnings = apply.detach(rack, leaf)
    click.echo(f"Detached {disk} from zpool {pool}.")
    echo_warnings(warnings)


@zpool.command()
@pool_argument
@click.argument("disk")
def offline(pool: str, disk: str) -> None:
    """Stop using DISK for now, so that it can be unplugged."""
    with _changing(pool) as rack:
        leaf = rack.member(disk)
        if leaf.role in ("data", "special", "dedup"):
            plan.check_not_last(rack, leaf)
        plan.check_leaving(rack, rack.disk_of(leaf), booting.bootable_esps(rack))
        apply.offline(rack, leaf)
    click.echo(f"{leaf.name} is offline, and can be unplugged.")


@zpool.command()
@pool_argument
@click.argument("disk")
@no_wait_option
def online(pool: str, disk: str, no_wait: bool) -> None:
    """Use DISK again. It gets only what it has missed, on its ESP too."""
    with _changing(pool) as rack:
        leaf = rack.member(disk)
        warnings = apply.online(rack, leaf)
    click.echo(f"{leaf.name} is online.")
    echo_warnings(warnings)
    if not no_wait:
        _wait(pool, leaf)


@zpool.command("list")
@pool_argument
@json_option
def list_disks(pool: str, as_json: bool) -> None:
    """List a pool's disks, with their state and whether each boots, which only root can tell."""
    rack = observe_rack(pool)
    whole = None if os.geteuid() and rack.system else set(booting.bootable_esps(rack))
    rows = [
        {
            "vdev": top.name if top.children else top.role,
            "disk": disk.path if (disk := rack.disk_of(leaf)) else None,
            "state": "RESILVERING" if leaf.is_behind and leaf.is_working else leaf.state,
            "boots": None if whole is None else bool(whole.intersection(rack.esps_on(disk))),
            "device": leaf.name,
            "guid": str(leaf.guid),
            "role": leaf.role,
        }
        for top in rack.pool.tops
        for leaf in top.leaves()
    ]
    done, total = rack.pool.resilver or (0, 0)
    if as_json:
        resilver = {"done": done, "total": total} if rack.pool.resilver else None
        echo_json({"pool": pool, "resilver": resilver, "devices": rows})
        return
    form = "{vdev:<10} {disk:<14} {state:<11} {boots:<5} {device}"
    click.echo(form.format(**{key: key.capitalize() for key in rows[0]}))
    for row in rows:
        shown = {
            "disk": row["disk"] or "-",
            "boots": "?" if row["boots"] is None else "yes" if row["boots"] else "no",
        }
        click.echo(printable(form.format(**row | shown)))
    if rack.pool.resilver:
        click.echo(f"Resilvering: {100 * done // max(total, done, 1)}%")
