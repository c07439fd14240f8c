"""`pc-sysinstall -c FILE`, from reading it to the last word."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from pc_sysinstall import modes, preflight
from pc_sysinstall.config.lines import Remarks, listed, read_text
from pc_sysinstall.config.model import Config
from pc_sysinstall.config.parse import parse
from pc_sysinstall.log import Log
from pc_sysinstall.plan.layout import Layout, disk_names, plan_layout
from pc_sysinstall.plan.machine import observe_machine
from pc_sysinstall.restore.apply import restore
from pc_sysinstall.restore.check import check_restore
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.terminal import confirm, printable, require_root


class Work(NamedTuple):
    """What a checked configuration comes to."""

    plan: list[str]
    # The disks that it erases.
    layout: Layout
    # Returns what the user must know before the first boot.
    carry_out: Callable[[Log], str]


def install(file: Path, *, dry_run: bool) -> None:
    remarks = Remarks()
    config = parse(read_text(file), remarks)
    os.umask(0o022)
    with ExitStack() as stack:
        try:
            if os.geteuid():
                remarks.raise_errors()
            require_root()
            stack.enter_context(locked("pc-sysinstall", "An installation"))
            work = (_restoring if config.restore else _installing)(config, remarks, stack)
        finally:
            for warning in listed(remarks.warnings):
                click.echo(printable(f"WARNING: {warning}"), err=True)

        click.echo("File Sanity Check -> OK")
        if dry_run or config.is_interactive or not config.is_quiet:
            click.echo(printable("\n".join(work.plan)))
        if dry_run:
            return
        if work.layout.disks:
            if config.is_interactive:
                _ask()
            _check_disks_again(config, work.layout)

        log = Log(is_quiet=config.is_quiet)
        log.write("\n".join(work.plan))
        try:
            advice = work.carry_out(log)
        except (Problem, OSError) as error:
            log.write(f"EXITERROR: {error}")
            raise
    word = "Upgrade" if config.mode == "upgrade" else "Installation"
    click.echo(printable(f"{advice}\n" * bool(advice) + f"{word} finished!"))


def _installing(config: Config, remarks: Remarks, stack: ExitStack) -> Work:
    scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
    job = preflight.check(config, Path(scratch), remarks)
    remarks.raise_errors()
    plan, carry_out = list(job.layout.describe()), partial(modes.install_fresh, job)
    if config.mode == "upgrade":
        system = stack.enter_context(modes.existing_system(config.pool))
        plan = [f"Create {system.container.name}/{modes.new_environment_name(job, system)}"]
        carry_out = partial(modes.upgrade, job, system)
    elif config.mode == "extract":
        plan, carry_out = [f"Fill {config.location}"], partial(modes.extract, job)
    plan.append(f"Install Debian from {job.source.location or 'its package mirror'}")
    return Work(plan + _settings(config), job.layout, carry_out)


def _restoring(config: Config, remarks: Remarks, stack: ExitStack) -> Work:
    job = check_restore(config, remarks, stack)
    erased = Layout() if job.unfinished else job.layout
    return Work(list(job.describe()), erased, partial(restore, job))


def _settings(config: Config) -> list[str]:
    network = config.network.addresses
    interfaces = [f"{name} {' '.join(fixed) or 'automatic'}" for name, fixed in network.items()]
    accounts = [
        *["root"] * bool(config.root_password),
        *(u.name for u in config.users if u.password),
    ]
    return [
        f"Host name: {config.hostname or 'not set'}",
        f"Network: {', '.join(interfaces) or 'automatic'}",
        f"Accounts with a password: {', '.join(accounts) or 'none'}",
    ]


def _ask() -> None:
    try:
        confirm("Erase these disks?", False)
    except Problem as problem:
        problem.try_next = "To install unattended, set installInteractive=no."
        raise


def _check_disks_again(config: Config, layout: Layout) -> None:
    """A download or a question may have taken long enough for a disk to be mounted or swapped."""
    remarks = Remarks()
    if plan_layout(config, observe_machine(disk_names(config)), remarks).disks != layout.disks:
        remarks.error(0, "the disks have changed since they were checked")
    remarks.raise_errors()
