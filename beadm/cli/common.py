"""What the commands share."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import click

from zfscore.errors import Problem
from zfscore.terminal import echo_json, echo_warnings

if TYPE_CHECKING:
    from beadm.model import Environment, System

MENU_UPDATED = "GRUB configuration updated successfully"


def container() -> str:
    from beadm.observe import running_container
    from zfscore.names import check_dataset

    named: str | None = click.get_current_context().find_root().obj
    return check_dataset(named) if named else running_container()


def look() -> "System":
    from beadm.observe import observe

    return observe(container())


def change(*, needs_menu: bool = True) -> AbstractContextManager["System"]:
    from beadm.session import exclusive

    return exclusive(container(), needs_menu=needs_menu)


def running_or_default(system: "System") -> "Environment":
    if environment := system.running or system.default:
        return environment
    raise Problem("No boot environment is running or the default", try_next="Name one.")


def succeed(as_json: bool, warnings: Iterable[Problem], *lines: str, **facts: object) -> None:
    if as_json:
        echo_json({**facts, "warnings": [warning.as_dict() for warning in warnings]})
    else:
        echo_warnings(warnings)
        click.echo("\n".join(lines))


def agrees(*question: str) -> bool:
    """Like the original, it also takes its answer from a pipe."""
    click.echo("\n".join(question), nl=False, err=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        click.echo(err=True)
    if not answer:
        raise Problem("Nothing was changed", "There is nobody to ask.", "Add -F.")
    return answer.strip().lower() in ("y", "yes")
