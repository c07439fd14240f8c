"""`cronsnap` and `listcron`."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import RULE, EitherOrder, dataset_argument, dataset_name, load_config
from lpreserver.cli.excludes import add_exclude_commands
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    echo_json,
    echo_warnings,
    json_option,
    require_root,
    yes_option,
)

if TYPE_CHECKING:
    from lpreserver.timing import Timing


@click.group(cls=EitherOrder)
def cronsnap() -> None:
    """Schedule snapshots.

    For start and stop, the dataset may come first: cronsnap tank1 start daily@22 10
    """


@cronsnap.command(context_settings={"ignore_unknown_options": True})
@dataset_argument
@click.argument("frequency")
@click.argument("keep", required=False)
@click.option("--before", metavar="COMMAND|off", help="Run this before each snapshot.")
@click.option("--after", metavar="COMMAND|off", help="Run this after it, whatever has happened.")
@click.option(
    "--hook-timeout", "hooktimeout", metavar="TIME", help="Kill either after this.  [default: 60s]"
)
def start(dataset: str, frequency: str, keep: str | None, **hooks: str | None) -> None:
    """Snapshot DATASET on a schedule, and keep the newest KEEP.

    FREQUENCY is daily@HH (local time), hourly, 30min, 5min, 10s and the like, or auto. With auto,
    a snapshot is taken every 5 minutes and older ones are thinned out; it needs no KEEP. KEEP can
    also be tiers, such as hourly=48,daily=30,monthly=12. Hooks stay as they are unless given.
    """
    from lpreserver.config.edit import editing, overlaid
    from lpreserver.config.model import Scope
    from lpreserver.config.read import parse_schedule
    from lpreserver.snapshots.take import datasets_of

    old = load_config().schedule_of(dataset)
    fields = {"dataset": dataset, "frequency": frequency, "keep": keep, **hooks}
    schedule = parse_schedule(overlaid(old.fields() | {"keep": None} if old else {}, fields))
    require_root()
    datasets_of(Scope(dataset, recursive=False), history=False)
    with editing() as editor:
        editor.put_schedule(schedule)
    kept = "thinned out with age" if schedule.keep == "auto" else f"keeping {schedule.keep}"
    click.echo(f"Snapshots of {dataset} are scheduled: {schedule.frequency.text}, {kept}.")
    if keep is not None and schedule.keep == "auto":
        echo_warnings([Problem(f"auto keeps snapshots by age, so the count {keep} has no effect.")])
    warn_if_unserved(schedule.frequency)


@cronsnap.command()
@dataset_argument
@yes_option
def stop(dataset: str, yes: bool) -> None:
    """End the schedule of DATASET.

    Its snapshots stay, unless a schedule further up takes over and would prune them. Then it asks.
    """
    from lpreserver import due, lastrun, store
    from lpreserver.config.edit import editing
    from lpreserver.snapshots.job import lost_by_stopping

    require_root()
    config = load_config()
    if not config.schedule_of(dataset):
        raise Problem(f"{dataset} has no schedule.", try_next="See: lpreserver listcron")
    if lost := [snapshot.name for snapshot in lost_by_stopping(config, dataset)]:
        click.echo("\n  ".join(["The schedule further up takes over, and will prune:", *lost]))
        confirm("Stop it all the same?", yes)
    with editing() as editor:
        editor.remove_schedule(dataset)
    click.echo(f"{dataset} no longer has a schedule of its own.")
    store.forget(lastrun.id_of("snapshots", dataset))
    echo_warnings(due.idle_routes(load_config(), config.routes))


@cronsnap.command("list")
@click.argument("dataset", required=False, callback=dataset_name)
@json_option
def list_schedules(dataset: str | None, as_json: bool) -> None:
    """List the snapshot schedules."""
    schedules = [s for s in load_config().schedules if dataset in (None, s.dataset)]
    if as_json:
        echo_json([s.fields() | {"keep": s.fields()["keep"] or "auto"} for s in schedules])
        return
    click.echo(f"Datasets scheduled for snapshots:\n{RULE}")
    for schedule in schedules:
        frequency = "Automatic" if schedule.keep == "auto" else schedule.frequency.text
        click.echo(f"{schedule.dataset} - {frequency} - total: {schedule.keep}")
        for moment, command in (("before", schedule.before), ("after", schedule.after)):
            click.echo(f"  {moment}: {command}\n" if command else "", nl=False)


add_exclude_commands(cronsnap, "snapshot-exclude", "snapshots")


@click.command()
@click.argument("kind", type=click.Choice(["snap", "scrub"]), default="snap")
@json_option
@click.pass_context
def listcron(context: click.Context, kind: str, as_json: bool) -> None:
    """List the schedules."""
    if kind == "snap":
        context.invoke(list_schedules, dataset=None, as_json=as_json)
    else:
        from lpreserver.cli.scrubs import list_scrubs

        context.invoke(list_scrubs, pool=None, as_json=as_json)


def warn_if_unserved(timing: "Timing | None" = None) -> None:
    from lpreserver import cron
    from lpreserver.scheduler import service

    if service.is_installed() or service.is_running():
        return
    daemon = "lpreserver daemon --install"
    if not cron.is_available():
        remedy = f"Run `apt install cron`, or: {daemon}"
        echo_warnings([Problem("Nothing will run yet.", "cron is not installed.", remedy)])
    elif timing and (timing.text == "plug" or (timing.seconds or 60) < 60):
        late = "looks for the disk only at its own times" if timing.text == "plug" else ""
        echo_warnings(
            [Problem(f"cron {late or 'runs once a minute at most'}.", "", f"Run: {daemon}")]
        )
