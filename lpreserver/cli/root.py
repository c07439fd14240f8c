"""The `lpreserver` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

# Each command's module in this package, and its name there.
_COMMANDS = {
    "agent": "sessions:agent",
    "check": "health:check",
    "client": "clients:client",
    "cronscrub": "scrubs:cronscrub",
    "cronsnap": "schedules:cronsnap",
    "daemon": "running:daemon",
    "get": "settings:get",
    "import": "importing:import_settings",
    "listcron": "schedules:listcron",
    "listsnap": "snapshots:listsnap",
    "mail": "health:mail",
    "metrics": "health:metrics",
    "mksnap": "take:mksnap",
    "offer": "sessions:offer",
    "recovery-sheet": "recovery:recovery_sheet",
    "replicate": "replicate:replicate",
    "restore": "files:restore",
    "revertsnap": "snapshots:revertsnap",
    "rmsnap": "snapshots:rmsnap",
    "run-due": "running:run_due",
    "set": "settings:set_value",
    "snapshot": "snapshots:snapshot",
    "status": "health:status",
    "verify": "verify:verify",
    "versions": "files:versions",
    "zpool": "zpool:zpool",
}


@click.group(cls=LazyGroup, package="lpreserver.cli", places=_COMMANDS)
@click.version_option(package_name="zfs-lifeboat")
def lpreserver() -> None:
    """Life Preserver: scheduled ZFS snapshots and resumable replication.

    \b
    Nightly snapshots, ten kept, each copied to another machine:
      lpreserver cronsnap tank1 start daily@22 10
      lpreserver replicate add backupsys backupuser 22 tank1 zpoolbackup/backups sync
    """


def run(arguments: Sequence[str]) -> int:
    return run_command(lpreserver, arguments)
