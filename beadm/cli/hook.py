"""The commands that the files in beadm/hooks, and the installer, call."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from beadm.cli.common import MENU_UPDATED, change, container, look, running_or_default
from zfscore.errors import Problem
from zfscore.terminal import echo_problem, echo_warnings

if TYPE_CHECKING:
    from beadm.model import System


@click.group()
def hook() -> None:
    """For package tools and systemd."""


@contextmanager
def _managed() -> Iterator["System"]:
    """A copy of an environment that runs in a container, say, has no menu to keep."""
    try:
        container()
    except Problem as problem:
        echo_warnings([Problem("The boot menu was not updated", problem.why)])
        raise click.exceptions.Exit from None
    with change(needs_menu=False) as system:
        if not system.is_set_up:
            echo_warnings([Problem("The boot menu was not updated", try_next="Run: beadm init")])
            raise click.exceptions.Exit
        yield system


@hook.command()
@click.option("--thorough", is_flag=True)
def refresh(thorough: bool) -> None:
    from beadm import startup
    from beadm.boot.selection import DefaultUnbootable

    with _managed() as system:
        try:
            echo_warnings(startup.refresh(system, thorough=thorough))
        except DefaultUnbootable as problem:
            # In mid-upgrade the zfs module may be yet to come, and a failure would stop that.
            if "DPKG_MAINTSCRIPT_PACKAGE" not in os.environ:
                raise
            echo_problem(problem)
            return
    if thorough:
        click.echo(MENU_UPDATED)


@hook.command()
def apt() -> None:
    from beadm import automatic

    with _managed() as system:
        try:
            name = automatic.keep_before_change(system, running_or_default(system))
        except Problem as problem:
            echo_warnings([Problem("No boot environment was kept from before this", str(problem))])
            return
        if name:
            click.echo(f"Kept the system as it is now as boot environment '{name}'")
            automatic.prune(system.container.name)


@hook.command()
def boot() -> None:
    from beadm import startup

    with _managed() as system:
        echo_warnings(startup.after_boot(system, running_or_default(system)))


@hook.command()
@click.pass_context
def trial(context: click.Context) -> None:
    from beadm.trial.watch import watch

    if watch(container()):
        context.invoke(boot)


@hook.command()
def mounts() -> None:
    from beadm import marks

    marks.stop_self_mounting(look())


@hook.command()
def additions() -> None:
    from beadm import shared

    shared.put_additions_in_place()


@hook.command()
@click.argument("esps", nargs=-1, required=True, metavar="PARTUUID...")
def install(esps: tuple[str, ...]) -> None:
    from beadm import setup

    with change(needs_menu=False) as system:
        running = running_or_default(system)
        echo_warnings(setup.take_over_menu(system, running, esps, is_adoption=False))
