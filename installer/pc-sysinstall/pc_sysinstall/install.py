"""`pc-sysinstall -c FILE`, from reading it to the last word."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from pc_sysinstall import modes, preflight
from pc_sysinstall.config.lines import Remarks, listed, read_text
from pc_sysinstall.config.model import Config
from pc_sysinstall.config.parse import parse
from pc_sysinstall.log import Log
from pc_sysinstall.plan.layout import disk_names, plan_layout
from pc_sysinstall.plan.machine import observe_machine
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.terminal import confirm, printable, require_root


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
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
            job = preflight.check(config, Path(scratch), remarks)
        finally:
            for warning in listed(remarks.warnings):
                click.echo(printable(f"WARNING: {warning}"), err=True)
        remarks.raise_errors()

        plan, system = list(job.layout.describe()), None
        if config.mode == "upgrade":
            system = stack.enter_context(modes.existing_system(config.pool))
            plan = [f"Create {system.container.name}/{modes.new_environment_name(job, system)}"]
        elif config.mode == "extract":
            plan = [f"Fill {config.location}"]
        plan.append(f"Install Debian from {config.source.location or 'its package mirror'}")
        plan += _settings(config)
        click.echo("File Sanity Check -> OK")
        if dry_run or config.is_interactive or not config.is_quiet:
            click.echo(printable("\n".join(plan)))
        if dry_run:
            return
        if config.is_interactive and job.layout.disks:
            _ask()
        _check_disks_again(job)

        log = Log(is_quiet=config.is_quiet)
        log.write("\n".join(plan))
        try:
            if system:
                advice = modes.upgrade(job, system, log)
            else:
                advice = (modes.extract if config.mode == "extract" else modes.install_fresh)(
                    job, log
                )
        except (Problem, OSError) as error:
            log.write(f"EXITERROR: {error}")
            raise
    click.echo(
        f"{advice}\n" * bool(advice) + ("Upgrade" if system else "Installation") + " finished!"
    )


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


def _check_disks_again(job: preflight.Job) -> None:
    """A download or a question may have taken long enough for a disk to be mounted or swapped."""
    if job.layout.disks:
        remarks = Remarks()
        now = plan_layout(job.config, observe_machine(disk_names(job.config)), remarks)
        if now.disks != job.layout.disks:
            remarks.error(0, "the disks have changed since they were checked")
        remarks.raise_errors()
