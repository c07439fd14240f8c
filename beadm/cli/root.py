"""The `beadm` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

_COMMANDS = {
    "activate": "booting:activate",
    "changes": "reports:changes",
    "check": "reports:check",
    "chroot": "access:chroot",
    "create": "lifecycle:create",
    "destroy": "lifecycle:destroy",
    "diff": "reports:diff",
    "doctor": "care:doctor",
    "export": "access:export",
    "get": "care:get",
    "hook": "hook:hook",
    "import": "access:import_",
    "init": "care:init",
    "jail": "access:jail",
    "list": "reports:list_",
    "mount": "access:mount",
    "rename": "lifecycle:rename",
    "reroot": "booting:reroot",
    "rollback": "lifecycle:rollback",
    "set": "care:set_",
    "snapshot": "lifecycle:snapshot",
    "ujail": "access:umount",
    "umount": "access:umount",
    "unjail": "access:umount",
    "unmount": "access:umount",
    "upgrade": "booting:upgrade",
    "version": "reports:version",
}


@click.group(cls=LazyGroup, package="beadm.cli", places=_COMMANDS)
@click.option(
    "-r", "container", metavar="BEROOT", help="The environments' parent, such as tank/ROOT."
)
@click.version_option(
    None, "--version", "-version", package_name="zfs-lifeboat", message="beadm %(version)s"
)
@click.pass_context
def beadm(context: click.Context, container: str | None) -> None:
    """Boot environments: bootable clones of the system, for undoing an upgrade.

    \b
    Upgrade a clone; if it does not come up, the machine returns by itself:
      beadm upgrade && reboot
    """
    context.obj = container


def run(arguments: Sequence[str]) -> int:
    return run_command(beadm, arguments)
