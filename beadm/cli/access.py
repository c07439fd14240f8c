"""Reaching an environment's files: mount, chroot, export and import."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from beadm.cli.common import change, container, look, succeed
from zfscore.errors import Problem
from zfscore.terminal import echo_warnings, json_option, require_root

_RUNS_A_COMMAND = {"allow_interspersed_args": False}


@click.command()
@click.option("-s", "mode", type=click.Choice(["ro", "rw"]), default="rw", help="Read-only or not.")
@json_option
@click.argument("name", metavar="BE")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def mount(mode: str, as_json: bool, name: str, folder: Path | None) -> None:
    """Mount a boot environment with its child datasets."""
    place = _mount(name, folder, read_only=mode == "ro")
    succeed(as_json, [], f"Mounted successfully on '{place}'", mountpoint=str(place))


def _mount(name: str, folder: Path | None, *, read_only: bool = False) -> Path:
    from beadm import marks, mounting, records

    with change(needs_menu=False) as system:
        environment = system.named(name)
        place = mounting.mount(system, environment, folder, read_only=read_only)
        # Whatever is done there must not be pruned.
        marks.set_marks(environment, {records.AUTOMATIC: ""})
        return place


@click.command()
@click.option("-f", "force", is_flag=True, help="Even if programs are using it.")
@json_option
@click.argument("name", metavar="BE")
def umount(force: bool, as_json: bool, name: str) -> None:
    """Unmount a boot environment."""
    from beadm import mounting

    with change(needs_menu=False) as system:
        at_path = (
            e.name for e in system.environments if system.mounted_at(e.dataset) == name.rstrip("/")
        )
        name = next(at_path, name)
        mounting.unmount(system, system.named(name), force=force)
    succeed(as_json, _catch_up(name), "Unmounted successfully", unmounted=name)


def _catch_up(name: str) -> list[Problem]:
    from beadm.visit import catch_up

    try:
        return catch_up(container(), name)
    except Problem as problem:
        return [problem]


@click.command(context_settings=_RUNS_A_COMMAND)
@click.argument("name", metavar="BE")
@click.argument("command", nargs=-1)
def chroot(name: str, command: tuple[str, ...]) -> None:
    """Open a shell, or run a command, inside a boot environment."""
    _visit(name, command, "/bin/bash")


@click.command(context_settings=_RUNS_A_COMMAND)
@click.option("-b", "batch", is_flag=True, help="Open no shell.")
@click.option("-U", "stay", is_flag=True, help="Leave it mounted.")
@click.option("-o", "set_options", multiple=True, metavar="KEY=VALUE", help="Ignored.")
@click.option("-u", "unset_options", multiple=True, metavar="KEY", help="Ignored.")
@click.argument("name", metavar="BE")
@click.argument("command", nargs=-1)
def jail(
    batch: bool,
    stay: bool,
    set_options: tuple[str, ...],
    unset_options: tuple[str, ...],
    name: str,
    command: tuple[str, ...],
) -> None:
    """The same as chroot, under bectl's name."""
    if set_options or unset_options:
        echo_warnings([Problem("Linux has no jails, so -o and -u are ignored")])
    if stay:
        click.echo(f"Mounted successfully on '{_mount(name, None)}'", err=True)
    _visit(name, command or ["true"] * batch, "/bin/sh")


def _visit(name: str, command: Sequence[str], shell: str) -> None:
    from beadm.chroot import interact
    from beadm.visit import visited

    require_root()
    system = look()
    with visited(system, system.named(name)) as root:
        if not command:
            click.echo(f"Entered chroot(8) for '{name}' boot environment")
        status = interact(root, command[command[:1] == ("--",) :] or [shell])
    echo_warnings(_catch_up(name))
    raise click.exceptions.Exit(status)


@click.command()
@click.option("-v", "verbose", is_flag=True, help="Show progress.")
@click.argument("name", metavar="BE")
def export(verbose: bool, name: str) -> None:
    """Write a boot environment to standard output."""
    from beadm import transfer
    from beadm.session import claimed

    require_root()
    system = look()
    environment = system.named(name)
    if sys.stdout.isatty():
        raise Problem("An export is not for a terminal", try_next=f"beadm export {name} > FILE")
    with claimed(environment):
        transfer.export(system, environment, verbose=verbose)


@click.command("import")
@click.option("-v", "verbose", is_flag=True, help="Show progress.")
@click.argument("name", metavar="BE")
def import_(verbose: bool, name: str) -> None:
    """Read a new boot environment from standard input."""
    from beadm import destroy, notices, transfer

    if sys.stdin.isatty():
        raise Problem("An import cannot be typed", try_next=f"beadm import {name} < FILE")
    with change() as observed:
        system = destroy.clear_leftover(observed, name, "import")
    warnings = transfer.import_stream(system, name, verbose=verbose)
    system = look()
    notes = notices.notes_on(system, system.named(name))
    echo_warnings([*warnings, *(Problem(f"{name}: {note}") for note in notes)])
