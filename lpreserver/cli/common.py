"""Options, questions and output that the commands share."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from zfscore.errors import Problem

if TYPE_CHECKING:
    from lpreserver.config.model import Config

RULE = "-" * 33

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
dry_run_option = click.option(
    "--dry-run", "-n", is_flag=True, help="Show the plan; change nothing."
)
recursive_option = click.option(
    "--recursive/--no-recursive", default=None, help="Override the `recursive` setting."
)


def dataset_name(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    from lpreserver.config import values

    return None if value is None else values.dataset(value)


dataset_argument = click.argument("dataset", callback=dataset_name)


def load_config() -> "Config":
    from lpreserver.config.read import load

    return load()


def require_root() -> None:
    if os.geteuid():
        raise Problem("This command needs root.", try_next="Run it again with sudo.")


def echo_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


def echo_problem(problem: Problem, level: str = "ERROR") -> None:
    details = [line for part in (problem.why, problem.try_next) for line in part.splitlines()]
    text = "\n  ".join([f"{level}: {problem.what}", *details])
    # A target's words must not drive the terminal.
    click.echo("".join(c if c.isprintable() or c == "\n" else "?" for c in text), err=True)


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
