"""Printing what jobs did, and their progress."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lpreserver.replication.report import Report, Watcher
from zfscore.errors import Problem
from zfscore.terminal import counted, echo_warnings, size_text

if TYPE_CHECKING:
    from lpreserver.config.model import Config, Route
    from lpreserver.snapshots.job import JobReport


class TerminalWatcher(Watcher):
    """Announces retries, and on a terminal draws a bar with the rate and the time left."""

    def __init__(self) -> None:
        self.wants_total = sys.stderr.isatty()
        self._bar: Any = None

    def started(self, total: int) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=total, unit="B", unit_scale=True, unit_divisor=1024, leave=False)

    def moved(self, size: int) -> None:
        if self._bar is not None:
            with self._bar.get_lock():
                # The total is ZFS's estimate.
                self._bar.total = max(self._bar.total, self._bar.n + size)
                self._bar.update(size)

    def finished(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def retrying(self, problem: Problem, seconds: float) -> None:
        echo_warnings([Problem(problem.what, problem.why, f"Trying again in {seconds:.0f} s.")])


def replicate_all(
    config: "Config", routes: Sequence["Route"], dry_run: bool, as_json: bool
) -> list[Report]:
    """Runs each route, whatever becomes of the others, and prints all but the failures."""
    reports = []
    for route in routes:
        from lpreserver.replication import run

        reports.append(
            run.rehearse(config, route)
            if dry_run
            else run.replicate(config, route, TerminalWatcher())
        )
        if not as_json:
            echo_replication(reports[-1])
        echo_warnings(reports[-1].warnings)
    return reports


def echo_job(report: "JobReport") -> None:
    if report.datasets:
        verb = "Would take" if report.dry_run else "Took"
        datasets = counted(len(report.datasets), "dataset")
        click.echo(f"{verb} {', '.join(report.tops)}@{report.label} ({datasets}).")
    echo_pruned(report.pruned, report.dry_run, "")
    for name, why in report.kept.items():
        click.echo(f"{name} has expired but stays: {why}.")


def echo_pruned(names: Sequence[str], dry_run: bool, where: str) -> None:
    if dry_run:
        for name in names:
            click.echo(f"Would prune {name}{where}")
    elif names:
        click.echo(f"Pruned {counted(len(names), 'snapshot')}{where}.")


def echo_replication(report: Report) -> None:
    def say(done: str, planned: str, rest: str) -> None:
        click.echo(f"{f'Would {planned}' if report.dry_run else done} {rest}")

    for name in report.discarded_partial:
        say("Discarded", "discard", f"the partial receive of {name}, which cannot be resumed")
    for name in report.placeholders:
        say("Created", "create", f"the placeholder {name}")
    for sent in report.sent.values():
        labels = ", ".join(sent.snapshots)
        if len(sent.snapshots) > 1 and not report.dry_run:
            labels = f"{sent.snapshots[-1]} and {len(sent.snapshots) - 1} before it"
        resumed = f", resumed after {size_text(sent.resumed_at)}" if sent.resumed_at else ""
        usual = report.route.root + sent.dataset.removeprefix(report.route.dataset)
        place = "" if sent.replica == usual else f" to {sent.replica}"
        say("Sent", "send", f"{sent.dataset}@{labels}{place} ({size_text(sent.bytes)}{resumed})")
    echo_pruned(report.pruned, report.dry_run, " on the target")
    for name in report.promoted:
        say("Promoted", "promote", name)
    for old, new in report.renamed:
        say("Renamed", "rename", f"{old} to {new}")
    for name in report.without_snapshots:
        click.echo(f"Not replicated, as it has no snapshot yet: {name}")

    route, datasets = report.route, counted(report.datasets, "dataset")
    if report.failures:
        outcome = "already running" if report.skipped else "FAILED"
    elif not report.datasets:
        outcome = "nothing to replicate"
    else:
        outcome = "dry run" if report.dry_run else "up to date"
        outcome += f" ({datasets}, {report.transport} transport)"
    click.echo(f"{route.dataset} -> {route.destination}: {outcome}")
