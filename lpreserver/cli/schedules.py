"""`cronsnap`, `listcron` and the command that cron runs."""

import click

from lpreserver.cli.common import RULE, dataset_argument, dataset_name, load_config
from lpreserver.cli.excludes import add_exclude_commands
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    echo_json,
    echo_problem,
    echo_warnings,
    json_option,
    require_root,
    yes_option,
)


class _EitherOrder(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[1:2] in (["start"], ["stop"]):
            args = [args[1], args[0], *args[2:]]
        return super().parse_args(ctx, args or ["--help"])


@click.group(cls=_EitherOrder)
def cronsnap() -> None:
    """Schedule snapshots.

    For start and stop, the dataset may come first: cronsnap tank1 start daily@22 10
    """


@cronsnap.command(context_settings={"ignore_unknown_options": True})
@dataset_argument
@click.argument("frequency")
@click.argument("keep", required=False)
def start(dataset: str, frequency: str, keep: str | None) -> None:
    """Snapshot DATASET on a schedule, and keep the newest KEEP.

    FREQUENCY is daily@HH (local time), hourly, 30min, 10min, 5min or auto. With auto, a
    snapshot is taken every 5 minutes and older ones are thinned out; it needs no KEEP.
    """
    from lpreserver.config.edit import editing
    from lpreserver.config.model import Scope
    from lpreserver.config.read import parse_schedule
    from lpreserver.snapshots.take import datasets_of

    fields = {"dataset": dataset, "frequency": frequency} | ({} if keep is None else {"keep": keep})
    schedule = parse_schedule(fields)
    require_root()
    datasets_of(Scope(dataset, recursive=False), history=False)
    with editing() as editor:
        editor.put_schedule(schedule)
    kept = "thinned out with age" if schedule.keep == "auto" else f"keeping {schedule.keep}"
    click.echo(f"Snapshots of {dataset} are scheduled: {schedule.frequency.text}, {kept}.")
    if keep is not None and schedule.keep == "auto":
        echo_warnings([Problem(f"auto keeps snapshots by age, so the count {keep} has no effect.")])
    warn_without_cron()


@cronsnap.command()
@dataset_argument
@yes_option
def stop(dataset: str, yes: bool) -> None:
    """End the schedule of DATASET.

    Its snapshots stay, unless a schedule further up takes over and would prune them. Then it asks.
    """
    from lpreserver import due, lastrun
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
    lastrun.forget(lastrun.schedule_id(dataset))
    echo_warnings(due.idle_routes(load_config(), config.routes))


@cronsnap.command("list")
@click.argument("dataset", required=False, callback=dataset_name)
@json_option
def list_schedules(dataset: str | None, as_json: bool) -> None:
    """List the snapshot schedules."""
    schedules = [s for s in load_config().schedules if dataset in (None, s.dataset)]
    if as_json:
        echo_json([s._asdict() | {"frequency": s.frequency.text} for s in schedules])
        return
    click.echo(f"Datasets scheduled for snapshots:\n{RULE}")
    for schedule in schedules:
        frequency = "Automatic" if schedule.keep == "auto" else schedule.frequency.text
        click.echo(f"{schedule.dataset} - {frequency} - total: {schedule.keep}")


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
        # lpreserver schedules no scrubs.
        click.echo("[]" if as_json else f"Pools scheduled for scrub:\n{RULE}")


@click.command()
def run_due() -> None:
    """Run the jobs that are due or were missed; cron calls this.

    It also regenerates the cron file from the settings. What it prints, and so what cron mails,
    follows the emailopts setting.
    """
    from lpreserver import cron, log, scheduler
    from lpreserver.cli.reports import echo_job, echo_replication
    from lpreserver.snapshots.job import JobReport

    require_root()
    try:
        config = load_config()
    except Problem as problem:
        log.error(problem)
        raise
    try:
        cron.refresh()
    except OSError as error:
        # A full disk is when pruning is needed most.
        log.warning(f"The cron file was not regenerated: {error}")
    level, failed = config.settings.emailopts, False
    for report in scheduler.run_due(config):
        if isinstance(report, JobReport):
            if level == "ALL":
                echo_job(report)
        else:
            if level == "ALL":
                echo_replication(report)
            if level != "ERRORS":
                echo_warnings(report.warnings)
        for failure in report.failures:
            echo_problem(failure)
            failed = True
    raise click.exceptions.Exit(int(failed))


def warn_without_cron() -> None:
    from lpreserver import cron

    if not cron.is_available():
        problem = Problem(
            "Nothing will run yet.", "cron is not installed.", "Run: apt install cron"
        )
        echo_warnings([problem])
