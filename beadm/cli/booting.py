"""activate and upgrade."""

import click

from beadm.cli.common import MENU_UPDATED, change, look, succeed
from zfscore.errors import Problem
from zfscore.terminal import counted, echo_warnings, json_option

timeout_option = click.option(
    "--timeout",
    "seconds",
    type=click.IntRange(20, 86400),
    metavar="SECONDS",
    help="How long the boot may take before it counts as hung.",
)
skip_option = click.option(
    "--skip",
    "skipped",
    multiple=True,
    type=click.Choice(["display-manager", "network", "sshd"]),
    help="Do not require this to come up.",
)


@click.command()
@click.option("-t", "once", is_flag=True, help="Boot it once.")
@click.option("--try", "tried", is_flag=True, help="Boot it once, and keep it if it is healthy.")
@click.option("-T", "cancel", is_flag=True, help="Cancel -t or --try.")
@timeout_option
@skip_option
@json_option
@click.argument("name", required=False, metavar="BE")
def activate(
    once: bool,
    tried: bool,
    cancel: bool,
    seconds: int | None,
    skipped: tuple[str, ...],
    as_json: bool,
    name: str | None,
) -> None:
    """Choose the boot environment that starts next."""
    from beadm.activate import boot_once, cancel_trial, make_default

    if once + tried + cancel > 1:
        raise click.UsageError("-t, --try and -T exclude each other.")
    if (seconds and not (once or tried)) or (skipped and not tried):
        raise click.UsageError("--timeout needs -t or --try, and --skip needs --try.")
    if not name and not cancel:
        raise click.UsageError("Missing argument 'BE'.")
    with change() as system:
        target = system.named(name) if name else None
        if cancel or not target:
            if target and system.on_trial not in (None, target):
                raise Problem(f"Boot environment '{name}' is not the one that is set to boot once")
            warnings = cancel_trial(system)
            lines = [MENU_UPDATED, "Temporary activation removed"]
        elif once or tried:
            warnings = boot_once(
                system, target.name, becomes_default=tried, seconds=seconds, skipped=skipped
            )
            lines = [MENU_UPDATED, "Activated successfully", "for next boot"]
        else:
            is_news = target is not system.default or system.on_trial
            warnings = make_default(system, target.name)
            lines = [MENU_UPDATED, "Activated successfully"] if is_news else ["Already activated"]
    succeed(as_json, warnings, *lines, activated=None if cancel else name)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="The new environment's name.")
@timeout_option
@skip_option
@json_option
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def upgrade(
    name: str | None,
    seconds: int | None,
    skipped: tuple[str, ...],
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Upgrade a clone of the running system, and try it at the next boot.

    COMMAND runs in the clone; by default apt-get update and dist-upgrade.
    """
    from beadm import destroy, records
    from beadm import upgrade as upgrading
    from beadm.activate import boot_once
    from beadm.automatic import stamped_name
    from beadm.create import create
    from beadm.session import require_own_loader

    with change() as system:
        require_own_loader(system)
        if not system.running:
            raise Problem("No boot environment is running", try_next="Use: beadm chroot BE")
        if pending := system.on_trial:
            what = f"This upgrade will take the place of '{pending.name}', and lack its changes"
            echo_warnings(
                [Problem(what, try_next=f"To add to that one: beadm chroot {pending.name}")]
            )
        name = name or stamped_name(system, "upgrade")
        create(system, name, system.running, properties={records.UNFINISHED: "upgrade"})
    system = look()
    click.echo(f"Upgrading '{name}', a clone of the running system", err=True)
    differences, warnings = upgrading.upgrade(system, system.named(name), command, quiet=as_json)
    with change() as system:
        if not command and not differences:
            warnings = destroy.destroy(system, destroy.plan(system, system.named(name)))
            succeed(as_json, warnings, "Already up to date", upgraded=None, packages=[])
            return
        try:
            warnings += boot_once(
                system, name, becomes_default=True, seconds=seconds, skipped=skipped
            )
        except Problem as problem:
            problem.try_next += (
                f"\nThe upgrade is in '{name}', which is not set to boot. Repair it with "
                f"`beadm chroot {name}`, then: beadm activate --try {name}"
            )
            raise
    succeed(
        as_json,
        warnings,
        f"Upgraded '{name}': {counted(len(differences), 'package')} changed",
        "The next boot tries it, and returns to the default unless it comes up healthy.",
        upgraded=name,
        packages=[difference._asdict() for difference in differences],
    )


@click.command()
@click.argument("name", metavar="BE")
def reroot(name: str) -> None:
    """Refused: Linux cannot swap its root and keep a kernel that may not match it."""
    raise Problem(
        "reroot is not available on Linux", try_next=f"Use: beadm activate {name} && reboot"
    )
