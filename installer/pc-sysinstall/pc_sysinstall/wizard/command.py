"""`pc-sysinstall wizard`."""

from pathlib import Path

import click

from beadm.boot import firmware
from pc_sysinstall import regions
from pc_sysinstall.install import install
from pc_sysinstall.wizard.asking import ask, choose, heading, say
from pc_sysinstall.wizard.installing import ask_installation, one_of
from pc_sysinstall.wizard.restoring import ask_restore
from zfscore import lzc
from zfscore.errors import Problem
from zfscore.files import replace_file
from zfscore.locks import run_folder
from zfscore.shell import LOCAL, attempt, feed, is_installed, run
from zfscore.terminal import dry_run_option, echo_problem, require_root

_TASKS = ["Install Debian on ZFS", "Restore from Life-Preserver backup", "Leave"]
_ON_THE_MEDIUM = Path("/run/live")
_TRUST_THE_MODULE = """\
Either make the firmware trust this medium's module:
  1. Run: mokutil --import /var/lib/dkms/mok.pub      and choose a password.
  2. Restart from this medium. At the blue screen choose Enroll MOK, Continue, Yes,
     and type that password.
Or switch Secure Boot off in the firmware's settings."""


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Keep the configuration there. It holds your passwords.",
)
@dry_run_option
def wizard(output: Path | None, dry_run: bool) -> None:
    """Install or restore by answering questions."""
    require_root()
    _load_zfs()
    heading("Lifeboat")
    say("No disk is written before you have seen the plan and agreed. Ctrl-C leaves.")
    task = choose("What shall it be", _TASKS)
    if task == _TASKS.index("Leave"):
        return
    keyboard = _ask_keyboard()
    lines = [*(ask_restore() if task else ask_installation(keyboard)), "installInteractive=yes"]
    file = output or run_folder() / "wizard.cfg"
    replace_file(
        file, "".join(f"{line}\n" for line in lines if line.partition("=")[1:] != ("=", "")), 0o600
    )
    say(f"\nYour answers are in {file}.")
    while True:
        try:
            install(file, dry_run=dry_run)
            break
        except Problem as problem:
            echo_problem(problem, "EXITERROR")
            step = choose("And now", ["Leave", "Try again", "Edit the file, and try again"])
            if not step:
                raise click.exceptions.Exit(1) from None
            if step == 2:
                click.edit(filename=str(file))
    if _ON_THE_MEDIUM.exists() and not dry_run:
        say("To start the system, run `poweroff` and take out this medium.")


def _load_zfs() -> None:
    if Path("/sys/module/zfs").exists() or not (outcome := attempt(["modprobe", "zfs"])).status:
        return
    if firmware.is_secure_boot():
        raise Problem("Secure Boot has refused the zfs module", try_next=_TRUST_THE_MODULE)
    raise Problem(lzc.module_not_loaded().what, outcome.errors)


def _ask_keyboard() -> str:
    layouts = regions.keyboards(Path("/")).layouts
    layout = ask("Keyboard layout", one_of(layouts, "xkeyboard-layouts"), "us")
    # A passphrase must be typed here as it will be at each start.
    if layout != "us" and _ON_THE_MEDIUM.exists() and is_installed("ckbcomp"):
        feed(["loadkeys", "--console=/dev/tty1"], run(LOCAL, "ckbcomp", layout))
    return layout
