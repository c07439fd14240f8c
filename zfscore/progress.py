"""Showing how far the kernel has come with long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

import click

from zfscore.errors import Problem
from zfscore.terminal import size_text
from zfscore.threads import Background

# Gives the bytes that are done, and their total.
Gauge = Callable[[], tuple[int, int]]


@contextmanager
def shown(label: str, gauge: Gauge | None) -> Iterator[None]:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    if not gauge:
        yield
        return
    ended = Event()

    def readings() -> Iterator[tuple[int, int]]:
        while not ended.wait(1):
            with suppress(Problem):
                done, total = gauge()
                yield done, max(done, total, 1)

    drawing = Background(lambda: (_bar if sys.stderr.isatty() else _lines)(label, readings()))
    try:
        yield
    finally:
        ended.set()
        drawing.wait()


def _bar(label: str, readings: Iterator[tuple[int, int]]) -> None:
    from tqdm import tqdm

    for first, total in readings:
        with tqdm(
            desc=label, initial=first, total=total, unit="B", unit_scale=True, unit_divisor=1024
        ) as bar:
            for done, bar.total in readings:
                bar.update(done - bar.n)
            bar.leave = False


def _lines(label: str, readings: Iterator[tuple[int, int]]) -> None:
    reached = -1
    for done, total in readings:
        if (tenths := 10 * done // total) > reached:
            click.echo(f"{label}: {100 * done // total}% of {size_text(total)}")
            reached = tenths
