"""Options and arguments that the commands share."""

import time
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from lpreserver.config.model import Config
    from lpreserver.restore.moments import Moment

RULE = "-" * 33

recursive_option = click.option(
    "--recursive/--no-recursive", default=None, help="Override the `recursive` setting."
)


class EitherOrder(click.Group):
    """Takes `NAME start` for `start NAME`, and likewise `stop`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[1:2] in (["start"], ["stop"]):
            args = [args[1], args[0], *args[2:]]
        return super().parse_args(ctx, args or ["--help"])


def dataset_name(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    from lpreserver.config import values

    return None if value is None else values.dataset(value)


dataset_argument = click.argument("dataset", callback=dataset_name)


def _moment(_: click.Context, __: click.Parameter, value: str | None) -> "Moment | None":
    from lpreserver.restore.moments import parse_moment

    return None if value is None else parse_moment(value, time.time())


at_option = click.option(
    "--at",
    "moment",
    metavar="TIME",
    callback=_moment,
    help="A snapshot's name, a local time such as '2027-03-31 14:30', or an age such as 2h.",
)


def load_config() -> "Config":
    from lpreserver.config.read import load

    return load()
