"""`cronscrub`."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import RULE, EitherOrder, dataset_name, load_config
from lpreserver.cli.schedules import warn_if_unserved
from zfscore.errors import Problem
from zfscore.terminal import counted, echo_json, json_option, require_root

if TYPE_CHECKING:
    from lpreserver.timing import Timing


@click.group(cls=EitherOrder)
def cronscrub() -> None:
    """Schedule scrubs.

    For start and stop, the pool may come first: cronscrub tank1 start weekly@7@00
    """


@cronscrub.command(context_settings={"ignore_unknown_options": True})
@click.argument("pool")
@click.argument("frequency", required=False)
def start(pool: str, frequency: str | None) -> None:
    """Scrub POOL on a schedule, in place of Debian's monthly job.

    FREQUENCY is daily@HH, weekly@D@HH (1 is Monday), monthly@DD@HH, or daily, weekly, monthly or
    a number of days. The default is weekly@7@00, when Sunday begins.
    """
    from lpreserver import scrubs
    from lpreserver.config.edit import editing, overlaid
    from lpreserver.config.read import parse_scrub
    from zfscore import lzc
    from zfscore.listing import no_such_dataset

    scrub = parse_scrub(overlaid({"pool": pool, "frequency": frequency}))
    require_root()
    if not lzc.exists(scrub.pool):
        raise no_such_dataset(scrub.pool)
    with editing() as editor:
        editor.put_scrub(scrub)
    scrubs.take_over(scrub.pool)
    click.echo(f"Scrubs of {scrub.pool} are scheduled: {described(scrub.frequency)}.")
    warn_if_unserved()


@cronscrub.command()
@click.argument("pool", callback=dataset_name)
def stop(pool: str) -> None:
    """End the schedule of POOL. Debian's monthly job takes it back."""
    from lpreserver import scrubs
    from lpreserver.config.edit import editing

    require_root()
    with editing() as editor:
        if all(scrub.pool != pool for scrub in editor.config.scrubs):
            raise Problem(
                f"{pool} has no scrub schedule.", try_next="See: lpreserver listcron scrub"
            )
        editor.remove_scrub(pool)
    scrubs.hand_back(pool)
    click.echo(f"{pool} no longer has a scrub schedule.")


@cronscrub.command("list")
@click.argument("pool", required=False, callback=dataset_name)
@json_option
def list_scrubs(pool: str | None, as_json: bool) -> None:
    """List the scrub schedules."""
    from lpreserver.config.model import as_written

    scrubs = [scrub for scrub in load_config().scrubs if pool in (None, scrub.pool)]
    if as_json:
        echo_json([as_written(scrub) for scrub in scrubs])
        return
    click.echo(f"Pools scheduled for scrub:\n{RULE}")
    for scrub in scrubs:
        click.echo(f"{scrub.pool} - {described(scrub.frequency)}")


def described(timing: "Timing") -> str:
    return (
        f"every {counted(timing.days, 'day')}" if timing.days else timing.text.replace("@", " @ ")
    )
