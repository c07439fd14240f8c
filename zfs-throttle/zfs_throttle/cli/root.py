"""The `zfs-throttle` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

_COMMANDS = {
    "bench": ("bench:bench", "Time small writes beside large ones."),
    "blocks": ("blocks:blocks", "Show block sizes, and how long a resilver takes."),
    "install": ("module:install", "Patch the zfs module, for this and later kernels."),
    "status": ("status:status", "Show dirty data, the delay, and who pays it."),
    "top": ("status:top", "Repeat the status until Ctrl-C."),
    "tune": ("tune:tune", "Recommend settings for a pool's speed."),
    "uninstall": ("module:uninstall", "Go back to the zfs module without the patch."),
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
