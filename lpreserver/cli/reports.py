"""Printing what jobs did, and their progress."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from lpreserver.replication.report import Report, Watcher
from lpreserver.summaries import replication_lines
from zfscore.errors import Problem
from zfscore.terminal import echo_warnings

if TYPE_CHECKING:
    from lpreserver.config.model import Config, Route


class TerminalWatcher(Watcher):
    """Announces retries, and on a terminal draws a bar with the rate and the time left."""

    def __init__(self) -> None:
        self._bar: Any = None

    def started(self, estimate: Callable[[], int]) -> None:
        if sys.stderr.isatty():
            from tqdm import tqdm

            units: dict[str, Any] = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
            self._bar = tqdm(total=estimate(), leave=False, **units)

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
            echo_lines(replication_lines(reports[-1]))
        echo_warnings(reports[-1].warnings)
    return reports


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)
