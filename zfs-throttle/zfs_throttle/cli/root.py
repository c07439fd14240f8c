"""The `zfs-throttle` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

_COMMANDS = {
    "bench": "bench:bench",
    "blocks": "blocks:blocks",
    "install": "module:install",
    "status": "status:status",
    "top": "status:top",
    "tune": "tune:tune",
    "uninstall": "module:uninstall",
}


@click.group("zfs-throttle", cls=LazyGroup, package="zfs_throttle.cli", places=_COMMANDS)
@click.version_option(package_name="zfs-lifeboat")
def zfs_throttle() -> None:
    """Keeps small writes quick while large ones saturate a ZFS pool.

    \b
    See who waits, then patch the zfs module and compare:
      zfs-throttle top
      zfs-throttle install && reboot
      zfs-throttle bench tank
    """


def run(arguments: Sequence[str]) -> int:
    return run_command(zfs_throttle, arguments)
