"""The `lpreserver` command."""

from collections.abc import Sequence

import click

from zfscore.terminal import LazyGroup, run_command

_COMMANDS = {
    "agent": ("sessions:agent", "Receive backups; sshd starts this."),
    "check": ("health:check", "List what is wrong, for Nagios."),
    "client": ("clients:client", "Keep other machines' backups safe from them."),
    "cronscrub": ("scrubs:cronscrub", "Schedule scrubs."),
    "cronsnap": ("schedules:cronsnap", "Schedule snapshots."),
    "daemon": ("running:daemon", "Run the jobs in place of cron."),
    "get": ("settings:get", "Show the settings."),
    "import": ("importing:import_settings", "Take over sanoid's or PC-BSD's settings."),
    "listcron": ("schedules:listcron", "List the schedules."),
    "listsnap": ("snapshots:listsnap", "List a dataset's snapshots."),
    "mail": ("health:mail", "Test and manage notifications."),
    "metrics": ("health:metrics", "Print the metrics for Prometheus."),
    "mksnap": ("take:mksnap", "Take a snapshot now."),
    "offer": ("sessions:offer", "Send a dataset to a server that pulls."),
    "recovery-sheet": ("recovery:recovery_sheet", "Print what a restore will ask."),
    "replicate": ("replicate:replicate", "Copy snapshots to other machines or pools."),
    "restore": ("files:restore", "Bring back a file or folder."),
    "revertsnap": ("snapshots:revertsnap", "Return a dataset to a snapshot."),
    "rmsnap": ("snapshots:rmsnap", "Destroy a snapshot."),
    "run-due": ("running:run_due", "Run the jobs that are due."),
    "set": ("settings:set_value", "Change a setting."),
    "snapshot": ("snapshots:snapshot", "Create, list, remove or revert snapshots."),
    "status": ("health:status", "Show the newest snapshots, here and on targets."),
    "verify": ("verify:verify", "Prove that the replicas are whole."),
    "versions": ("files:versions", "List the versions of a file or folder."),
    "zpool": ("zpool:zpool", "Mirror and replace a pool's disks."),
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
