"""The `beadm` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

_COMMANDS = {
    "activate": ("booting:activate", "Choose the boot environment that starts next."),
    "changes": ("reports:changes", "List the files that have changed."),
    "check": ("reports:check", "Exit with 0 if this system uses boot environments."),
    "chroot": ("access:chroot", "Open a shell inside a boot environment."),
    "create": ("lifecycle:create", "Create a boot environment, or a snapshot of one."),
    "destroy": ("lifecycle:destroy", "Destroy a boot environment, or a snapshot of one."),
    "diff": ("reports:diff", "List the packages that differ."),
    "doctor": ("care:doctor", "Check that each environment can boot from each disk."),
    "export": ("access:export", "Write a boot environment to standard output."),
    "get": ("care:get", "Show the settings."),
    "hook": ("hook:hook", ""),
    "import": ("access:import_", "Read a new boot environment from standard input."),
    "init": ("care:init", "Adopt a Debian system on ZFS."),
    "jail": ("access:jail", "The same as chroot."),
    "list": ("reports:list_", "List the boot environments."),
    "mount": ("access:mount", "Mount a boot environment with its child datasets."),
    "rename": ("lifecycle:rename", "Rename a boot environment, even the running one."),
    "reroot": ("booting:reroot", ""),
    "rollback": ("lifecycle:rollback", "Return an idle environment to its newest snapshot."),
    "set": ("care:set_", "Change settings, for all boot environments."),
    "snapshot": ("lifecycle:snapshot", "Take a snapshot of a boot environment."),
    "ujail": ("access:umount", "The same as umount."),
    "umount": ("access:umount", "Unmount a boot environment."),
    "unjail": ("access:umount", "The same as umount."),
    "unmount": ("access:umount", "The same as umount."),
    "upgrade": ("booting:upgrade", "Upgrade a clone, and try it at the next boot."),
    "version": ("reports:version", "Print the version."),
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
