"""Plain lines of text, which work on a serial console and with a screen reader too."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from zfscore.errors import Problem
from zfscore.terminal import printable

Answer = TypeVar("Answer")


def say(text: str = "") -> None:
    click.echo(printable(text))


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def ask(question: str, convert: Callable[[str], Answer], default: str | None = None) -> Answer:
    """Until `convert` takes the answer."""
    while True:
        typed = click.prompt(question, default, show_default=bool(default))
        try:
            return convert(typed.strip())
        except (ValueError, Problem) as error:
            say(f"  {error}")


def show(rows: Sequence[str]) -> None:
    for number, row in enumerate(rows, 1):
        say(f"  {number:>2}  {row}")


def position(typed: str, count: int) -> int:
    if not (typed.isascii() and typed.isdecimal() and 1 <= int(typed) <= count):
        raise ValueError(f"Type a number from 1 to {count}.")
    return int(typed) - 1


def choose(question: str, rows: Sequence[str]) -> int:
    """Returns the position of the chosen row. The first is the default."""
    show(rows)
    return ask(question, lambda typed: position(typed, len(rows)), "1")


def new_secret(name: str, shortest: int = 1) -> str:
    while True:
        secret: str = click.prompt(name, hide_input=True, confirmation_prompt="The same again")
        if shortest <= len(secret.encode()) <= 512 and secret.isprintable():
            return secret
        say(f"  It must have {shortest} to 512 printable characters.")
