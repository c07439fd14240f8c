"""install and uninstall."""

import sys
import time

import click

from zfs_throttle import dkms, parameters, tuning
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.mounts import read_mounts, root_dataset
from zfscore.shell import attempt
from zfscore.terminal import dry_run_option, echo_warnings, finish, require_root


@click.command()
@click.option("--no-environment", is_flag=True, help="Keep no boot environment first.")
@dry_run_option
def install(no_environment: bool, dry_run: bool) -> None:
    """Patch the zfs module, for today's kernels and all later ones."""
    require_root()
    with locked("zfs-throttle", "zfs-throttle"):
        if not (builds := dkms.builds()):
            raise Problem(
                "DKMS has installed no zfs module here.",
                "Only one that DKMS builds can be patched.",
                "On Debian: apt install linux-headers-amd64 zfs-dkms",
            )
        dkms.check_overrides()
        able = [build for build in builds if build.has_headers and build.fits()]
        due = [build for build in able if not build.is_built(patched=True)]
        is_change = bool(due) or not all(build.is_patched() for build in able)
        keeps = is_change and bool(root_dataset(read_mounts())) and not no_environment
        if dry_run:
            _show_plan(
                ["keep a boot environment"] * keeps
                + ["have DKMS apply the patch"] * (not dkms.is_hooked()),
                due,
            )
            return
        if keeps:
            _keep_environment()
        dkms.hook()
        failures = [f for build in builds if (f := _rebuild(build, patched=True))]
    if not parameters.has(parameters.UNIT) and len(failures) < len(builds):
        click.echo("Reboot to load the patched module.")
    _finish(failures)


@click.command()
@dry_run_option
def uninstall(dry_run: bool) -> None:
    """Go back to the zfs module without the patch."""
    require_root()
    with locked("zfs-throttle", "zfs-throttle"):
        builds = dkms.builds()
        if dry_run:
            due = [build for build in builds if not build.is_built(patched=False)]
            _show_plan(["have DKMS leave out the patch"] * dkms.is_hooked(), due)
            return
        dkms.unhook()
        failures = [f for build in builds if (f := _rebuild(build, patched=False))]
    if parameters.has(parameters.UNIT):
        parameters.write({parameters.UNIT: 0})
        click.echo("The module that is loaded now behaves as stock, until a reboot replaces it.")
    _finish(failures)


def _finish(failures: list[Problem]) -> None:
    if tuning.FILE.exists():
        stale = Problem(
            f"The settings in {tuning.FILE} may have been chosen for the other module.",
            try_next="After the reboot, run zfs-throttle tune again.",
        )
        echo_warnings([stale])
    finish(failures)


def _show_plan(steps: list[str], due: list[dkms.Build]) -> None:
    builds = [f"build zfs {build.version} for {build.kernel}" for build in due]
    for step in [*steps, *builds] or ["only check that the modules are in place"]:
        click.echo(f"Would {step}")


def _keep_environment() -> None:
    name = time.strftime("before-throttle-%Y-%m-%d-%H%M%S")
    outcome = attempt([sys.executable, "-P", "-m", "beadm", "create", name])
    if outcome.status:
        raise Problem(
            "No boot environment could be kept, so nothing was changed.",
            f"beadm says: {outcome.errors.strip()}",
            "To do without one, add --no-environment.",
        )
    click.echo(f"Kept the system as it is in the boot environment {name}")


def _rebuild(build: dkms.Build, *, patched: bool) -> Problem | None:
    unfit = Problem(
        f"The patch does not fit OpenZFS {build.version} on {build.kernel}.",
        "That kernel keeps the stock module. Each later version is tried when DKMS builds it.",
    )
    try:
        if not build.is_built(patched=patched):
            if not build.has_headers:
                headers = f"apt install linux-headers-{build.kernel}"
                return Problem(f"{build.kernel} is left as it is: it has no headers.", "", headers)
            if patched and not build.fits() and build.is_built(patched=False):
                return unfit
            click.echo(f"Building zfs {build.version} for {build.kernel}, which takes minutes")
            dkms.compile_module(build)
        build.put_in_place()
        if build.is_patched() != patched:
            return unfit if patched else Problem(f"{build.kernel} still has a patched module.")
    except Problem as problem:
        return problem
    click.echo(f"{build.kernel} has the {'patched' if patched else 'stock'} module")
    return None
