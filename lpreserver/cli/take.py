"""`mksnap` and `snapshot create`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import dataset_argument, load_config, recursive_option
from zfscore.errors import Problem
from zfscore.terminal import (
    counted,
    dry_run_option,
    echo_json,
    echo_warnings,
    finish,
    json_option,
    require_root,
)

if TYPE_CHECKING:
    from lpreserver.config.model import Config, Scope

replicate_option = click.option("--replicate", is_flag=True, help="Then replicate to every target.")


@click.command()
@dataset_argument
@click.argument("name", required=False)
@click.argument("comment", required=False)
@replicate_option
@recursive_option
@dry_run_option
@json_option
def mksnap(
    dataset: str,
    name: str | None,
    comment: str | None,
    replicate: bool,
    recursive: bool | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Take a snapshot now.

    With NAME it is called NAME-YYYY-MM-DD-HH-MM-SS (UTC) and is never pruned. Without, the whole
    scheduled job runs: snapshot, prune, and replicate to the sync targets.
    """
    import time

    from lpreserver.retention import stamped
    from zfscore.names import check_label

    if name is not None:
        label = stamped(check_label(name), time.time())
        _take_manual(dataset, label, comment, replicate, recursive, dry_run, as_json)
    elif recursive is not None:
        raise click.UsageError("The scheduled job follows the `recursive` setting. Give a NAME.")
    else:
        _run_job(dataset, replicate, dry_run, as_json)


@click.command()
@dataset_argument
@click.argument("name")
@click.argument("comment", required=False)
@replicate_option
@recursive_option
@dry_run_option
@json_option
def create(
    dataset: str,
    name: str,
    comment: str | None,
    replicate: bool,
    recursive: bool | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Take a snapshot called exactly NAME."""
    _take_manual(dataset, label_of(dataset, name), comment, replicate, recursive, dry_run, as_json)


def _run_job(dataset: str, everywhere: bool, dry_run: bool, as_json: bool) -> None:
    from lpreserver.cli.reports import echo_lines
    from lpreserver.snapshots.job import run_job
    from lpreserver.summaries import snapshot_lines

    if not dry_run:
        require_root()
    config = load_config()
    job = run_job(config, [dataset], dry_run=dry_run)
    if not as_json:
        echo_lines(snapshot_lines(job))
    result = {
        "snapshot": job.label,
        "datasets": job.datasets,
        "pruned": job.pruned,
        "kept": job.kept,
    }
    _replicate_after(config, job.datasets, everywhere, dry_run, as_json, result, job.failures)


def _take_manual(
    dataset: str,
    label: str,
    comment: str | None,
    replicate: bool,
    recursive: bool | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    from lpreserver import log
    from lpreserver.retention import scheduled_time
    from lpreserver.snapshots.take import take_manual

    if not dry_run:
        require_root()
    config = load_config()
    scope = scope_of(config, dataset, recursive)
    taken, failures = take_manual(config, scope, label, comment, dry_run)
    what = f"{dataset}@{label} ({counted(len(taken), 'dataset')})"
    if taken and not dry_run:
        log.info(f"snapshot {what}")
    if taken and not as_json:
        click.echo(f"{'Would take' if dry_run else 'Took'} {what}.")
    if scheduled_time(label) is not None:
        echo_warnings([Problem("That is the name of a scheduled snapshot, so it can be pruned.")])
    result = {"snapshot": label, "datasets": taken}
    _replicate_after(
        config, taken if replicate else [], replicate, dry_run, as_json, result, failures
    )


def _replicate_after(
    config: "Config",
    datasets: list[str],
    everywhere: bool,
    dry_run: bool,
    as_json: bool,
    result: Mapping[str, object],
    failures: list[Problem],
) -> None:
    from lpreserver.cli.reports import replicate_all
    from lpreserver.due import carries

    routes = [r for r in config.routes if carries(config, r, datasets)]
    if everywhere and datasets and not routes:
        failures = [*failures, Problem(f"{datasets[0]} has no target to replicate to.")]
    routes = [route for route in routes if everywhere or route.time.text == "sync"]
    if dry_run and not as_json:
        for route in routes:
            click.echo(f"Would replicate {route.dataset} to {route.destination}.")
    reports = [] if dry_run else replicate_all(config, routes, dry_run, as_json)
    all_failures = [*failures, *(failure for report in reports for failure in report.failures)]
    if as_json:
        outcome = {"ok": not all_failures, "dry_run": dry_run, **result}
        outcome["failures"] = [failure.as_dict() for failure in failures]
        echo_json(outcome | {"replications": [report.as_dict() for report in reports]})
    finish(all_failures)


def scope_of(config: "Config", dataset: str, recursive: bool | None) -> "Scope":
    scope = config.scope("snapshot-exclude", dataset)
    return scope if recursive is None else scope._replace(recursive=recursive)


def label_of(dataset: str, name: str) -> str:
    """Takes a snapshot as `listsnap` prints it, too."""
    from zfscore.names import check_label

    return check_label(name.removeprefix(f"{dataset}@").removeprefix("@"))
