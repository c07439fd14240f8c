"""Options, questions, output and error handling that all of the suite's commands share."""

import importlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from zfscore.errors import Problem

_INTERRUPTED = 130

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
dry_run_option = click.option(
    "--dry-run", "-n", is_flag=True, help="Show the plan; change nothing."
)


class LazyGroup(click.Group):
    """Imports only the command that runs, and none to list them.

    `places` maps names to `module:function` and a summary. A command without one is not listed.
    """

    def __init__(
        self, *, package: str, places: Mapping[str, tuple[str, str]], **options: Any
    ) -> None:
        summaries = {name: summary for name, (_, summary) in places.items() if summary}
        stand_ins = [click.Command(name, short_help=text) for name, text in summaries.items()]
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **options)
        for command in [*stand_ins, show_help]:
            self.add_command(command)
        self._package = package
        self._places = places

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self._places:
            return super().resolve_command(ctx, args)
        module, name = self._places[args[0]][0].split(":")
        command = getattr(importlib.import_module(f"{self._package}.{module}"), name)
        return args[0], command, args[1:]


@click.command("help")
@click.argument("command", nargs=-1)
@click.pass_context
def show_help(context: click.Context, command: tuple[str, ...]) -> None:
    """Show the help of a command."""
    context.exit(run_command(context.find_root().command, [*command, "--help"]))


def run_command(command: click.Command, arguments: Sequence[str], level: str = "ERROR") -> int:
    """Runs a whole command line, and returns its exit status."""
    try:
        return command.main(arguments or ["--help"], command.name, standalone_mode=False) or 0
    except click.UsageError as error:
        hint = f"See: {error.ctx.command_path} --help" if error.ctx else ""
        problem = Problem(error.format_message(), try_next=hint)
    except click.Abort:
        echo_problem(Problem("Interrupted.", try_next="Run the command again to carry on."), level)
        return _INTERRUPTED
    except OSError as error:
        problem = Problem(str(error))
    except Problem as error:
        problem = error
    echo_problem(problem, level)
    return problem.exit_status


def require_root() -> None:
    if os.geteuid():
        raise Problem("This command needs root.", try_next="Run it again with sudo.")


def echo_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """File names and a target's words must not drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def echo_problem(problem: Problem, level: str = "ERROR") -> None:
    details = [line for part in (problem.why, problem.try_next) for line in part.splitlines()]
    click.echo(printable("\n  ".join([f"{level}: {problem.what}", *details])), err=True)


def echo_warnings(problems: Iterable[Problem]) -> None:
    for problem in problems:
        echo_problem(problem, "WARNING")


def finish(failures: Sequence[Problem]) -> None:
    for failure in failures:
        echo_problem(failure)
    if failures:
        raise click.exceptions.Exit(1)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Problem("Nothing was changed.", "There is no terminal to ask on.", "Add --yes.")
    if not click.confirm(question, err=True):
        raise Problem("Nothing was changed.")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
