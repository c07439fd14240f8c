"""Options and arguments that the commands share."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from lpreserver.config.model import Config

RULE = "-" * 33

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
