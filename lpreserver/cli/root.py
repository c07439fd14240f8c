"""The `lpreserver` command."""

import importlib
from collections.abc import Sequence

import click

from lpreserver.cli.common import echo_problem
from zfscore.errors import Problem

# Each command's module in this package, and its name there.
_COMMANDS = {
    "cronsnap": "schedules:cronsnap",
    "get": "settings:get",
    "help": "root:show_help",
    "listcron": "schedules:listcron",
    "listsnap": "snapshots:listsnap",
    "mksnap": "take:mksnap",
    "replicate": "replicate:replicate",
    "revertsnap": "snapshots:revertsnap",
    "rmsnap": "snapshots:rmsnap",
    "run-due": "schedules:run_due",
    "set": "settings:set_value",
    "snapshot": "snapshots:snapshot",
    "status": "settings:status",
}
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"lpreserver.cli.{module}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="zfs-lifeboat")
def lpreserver() -> None:
    """Life Preserver: scheduled ZFS snapshots and resumable replication.

    \b
    Nightly snapshots, ten kept, each copied to another machine:
      lpreserver cronsnap tank1 start daily@22 10
      lpreserver replicate add backupsys backupuser 22 tank1 zpoolbackup/backups sync
    """


@click.command()
@click.argument("command", nargs=-1)
def show_help(command: tuple[str, ...]) -> None:
    """Show the help of a command."""
    raise click.exceptions.Exit(run([*command, "--help"]))


def run(arguments: Sequence[str]) -> int:
    try:
        return lpreserver.main(arguments or ["--help"], "lpreserver", standalone_mode=False) or 0
    except click.UsageError as error:
        hint = f"See: {error.ctx.command_path} --help" if error.ctx else ""
        problem = Problem(error.format_message(), try_next=hint)
    except click.Abort:
        echo_problem(Problem("Interrupted.", try_next="Run the command again to carry on."))
        return _INTERRUPTED
    except OSError as error:
        problem = Problem(str(error))
    except Problem as error:
        problem = error
    echo_problem(problem)
    return problem.exit_status
