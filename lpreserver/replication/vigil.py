"""Watching over a transfer: it shows its progress, and ends it if it hangs or its window closes."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock
from typing import Self

from lpreserver import progress
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.base import LinkLost
from lpreserver.timing import Window
from zfscore.errors import Problem
from zfscore.threads import Background
from zfscore.units import duration_text

_RATE_SECONDS = 10
# Fewer bytes in a second are no sign of life: asking for the count is a read too.
_CHATTER = 512


class WindowClosed(LinkLost):
    pass


class Vigil(Watcher):
    """`interrupt` must make a call fail that is waiting for the far side."""

    def __init__(
        self,
        job_id: str,
        timeout: int,
        window: Window | None,
        interrupt: Callable[[], None],
        onlooker: Watcher,
    ) -> None:
        self._id, self._timeout, self._window = job_id, timeout, window
        self._interrupt, self._onlooker = interrupt, onlooker
        # Why the transfer was ended.
        self.verdict: LinkLost | None = None
        self._ended, self._counting = Event(), Lock()
        self._done, self._total, self._waiting = 0, 0, ""
        self._estimate: Callable[[], int] | None = None
        self._alive_at = time.monotonic()
        self._reader: int | None = None

    def __enter__(self) -> Self:
        progress.publish(self._id, progress.Progress(os.getpid()))
        self._watching = Background(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watching.wait()
        progress.withdraw(self._id)

    def follow(self, pid: int) -> None:
        """For streams that pass no Python code: what that process reads counts as moved."""
        self._reader = pid

    def allow(self, seconds: float) -> None:
        """For a step that is silent by nature."""
        self._alive_at = time.monotonic() + seconds

    def started(self, estimate: Callable[[], int]) -> None:
        self._done, self._total, self._waiting = 0, 0, ""
        self._estimate, self._alive_at = estimate, time.monotonic()
        self._onlooker.started(estimate)

    def moved(self, size: int) -> None:
        if self.verdict:
            raise self.verdict
        with self._counting:
            self._done += size
        self._alive_at = time.monotonic()
        self._onlooker.moved(size)

    def finished(self) -> None:
        self._estimate, self._alive_at = None, time.monotonic()
        self._onlooker.finished()

    def retrying(self, problem: Problem, seconds: float) -> None:
        if self.verdict:
            raise self.verdict
        self._waiting = problem.what
        self.allow(seconds)
        self._onlooker.retrying(problem, seconds)

    def _watch(self) -> None:
        recent, ticks_under_way = deque([0], maxlen=_RATE_SECONDS + 1), 0
        while not self._ended.wait(1):
            self._count_reads()
            self.verdict = self.verdict or self._judge()
            if self.verdict:
                self._interrupt()
            # A short transfer is spared the estimate, which can take as long as it does.
            ticks_under_way = ticks_under_way + 1 if self._estimate else 0
            if ticks_under_way > 3:
                Background(self._work_out_total)
            recent.append(done := self._done)
            rate = max(0, done - recent[0]) // (len(recent) - 1)
            total = self._total and max(self._total, done)
            now = progress.Progress(os.getpid(), done, total, rate, self._waiting)
            progress.publish(self._id, now)

    def _count_reads(self) -> None:
        if not self._reader:
            return
        with suppress(OSError):
            read = int(Path(f"/proc/{self._reader}/io").read_text().split()[1])
            if read > self._done + _CHATTER:
                self._alive_at = max(self._alive_at, time.monotonic())
            self._done = max(self._done, read)

    def _work_out_total(self) -> None:
        estimate, self._estimate = self._estimate, None
        self._total = estimate() if estimate else 0

    def _judge(self) -> LinkLost | None:
        if self._window and not self._window.is_open(time.time(), None):
            return WindowClosed(f"The window {self._window} has closed.")
        if time.monotonic() - self._alive_at > self._timeout:
            return LinkLost(
                "The transfer hangs.",
                f"Nothing has moved for {duration_text(self._timeout)}.",
                "Check the pools on both sides with: zpool status",
            )
        return None
