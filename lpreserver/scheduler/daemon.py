"""`lpreserver daemon`: asks each job at the right times. It never calls ZFS, so it cannot hang."""

import signal
import time
from collections.abc import Sequence
from multiprocessing.connection import wait

from lpreserver import lastrun, log
from lpreserver.config import read
from lpreserver.config.model import Config
from lpreserver.health import facts, outbox
from lpreserver.scheduler import service, settings
from lpreserver.scheduler.job import Job, Result
from lpreserver.scheduler.jobs import Health, Metrics, later_jobs, snapshot_jobs
from lpreserver.scheduler.worker import Worker
from lpreserver.timing import LONGEST_BEAT
from zfscore.locks import locked

_FIRST_RETRY = 15
# A job that runs every minute, or more often, keeps its process and so its connection.
_IDLE_SECONDS = 90
# After a start or a sleep, jobs get this long to catch up before they are called overdue.
_HEAD_START = 20
_BETWEEN_HEALTH_CHECKS = 5
# udev takes a disk's links away for a moment when its pool is exported.
_FLICKER_SECONDS = 3.0


class _Slot:
    """When one job is to be asked next. Only beats go by the wall clock."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.worker: Worker | None = None
        self.is_prompted = False
        self.not_before = 0.0
        self.ask_at: float | None = None
        self._beat: float | None = None
        self._unready_since = None if job.is_ready() else -_FLICKER_SECONDS
        self._failures, self._ended = 0, 0.0

    def take_spent_worker(self) -> Worker | None:
        worker = self.worker
        if not worker or worker.is_busy:
            return None
        if worker.is_alive and time.monotonic() < self._ended + _IDLE_SECONDS:
            return None
        self.worker = None
        return worker

    def poll(self, config: Config) -> None:
        now = time.monotonic()
        if not self.job.is_ready():
            self._unready_since = self._unready_since or now
            return
        if self._unready_since:
            self.is_prompted |= now - self._unready_since >= _FLICKER_SECONDS
            self.ask_at, self._unready_since = now, None
        if now < self.not_before or (self.worker and self.worker.is_busy):
            return
        beat = self.job.beat.period_start(time.time(), None)
        is_asked = self.ask_at is not None and now >= self.ask_at
        if self.is_prompted or is_asked or beat != self._beat:
            self.worker = self.worker or Worker(self.job)
            self.worker.begin(config, self.is_prompted)
            self._beat, self.is_prompted, self.ask_at = beat, False, None

    def conclude(self, result: Result) -> bool:
        """Returns whether the job has begun or ceased to fail."""
        self._ended, was_failing = time.monotonic(), bool(self._failures)
        if result.was_busy:
            self.ask_at = self._ended + _FIRST_RETRY
            return False
        self._failures = min(self._failures + 1, 10) if result.failures else 0
        if self._failures:
            self.ask_at = self._ended + min(LONGEST_BEAT, _FIRST_RETRY << self._failures - 1)
        return was_failing != bool(self._failures)


class _Daemon:
    def __init__(self) -> None:
        self._is_stopping = self._must_reload = False
        self._read_at, self._config = read.changed_at(), settings.load()[0]
        self._slots: dict[Job, _Slot] = {}
        self._leaving: list[Worker] = []
        self._adopt(self._config)
        self._health = self._slots[Health()]
        self._clock_offset = 0.0

    def run(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_must_reload", True))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))
        service.tell("READY=1")
        log.info("the daemon has started")
        try:
            while not self._is_stopping:
                self._turn()
                service.tell("WATCHDOG=1")
        finally:
            service.tell("STOPPING=1")
            lastrun.note(facts.METRICS, [])
            self._retire(list(self._slots))
            for worker in self._leaving:
                worker.close()
        log.info("the daemon has stopped")

    def _turn(self) -> None:
        if self._must_reload or read.changed_at() != self._read_at:
            self._reload()
        offset = time.time() - time.monotonic()
        if abs(offset - self._clock_offset) > 60:
            self._health.not_before = time.monotonic() + _HEAD_START
        self._clock_offset = offset
        for worker in [worker for worker in self._leaving if not worker.is_alive]:
            self._leaving.remove(worker)
            worker.close()
        for slot in self._slots.values():
            self._dismiss(slot.take_spent_worker())
            slot.poll(self._config)

        busy = [(s, s.worker) for s in self._slots.values() if s.worker and s.worker.is_busy]
        ready = wait([worker.replies for _, worker in busy], 1.01 - time.time() % 1)
        for slot, worker in busy:
            if worker.replies in ready:
                self._conclude(slot, worker.result())

    def _conclude(self, slot: _Slot, result: Result) -> None:
        has_changed = slot.conclude(result)
        if slot is self._health:
            slot.not_before = max(slot.not_before, time.monotonic() + _BETWEEN_HEALTH_CHECKS)
        elif has_changed or (result.lines and outbox.has_untried()):
            self._health.is_prompted = True
        for other in self._slots.values() if result.snapshotted else ():
            other.is_prompted |= other.job.follows(self._config, result.snapshotted)

    def _reload(self) -> None:
        self._must_reload, self._read_at = False, read.changed_at()
        config, mistake = settings.load(self._config)
        if not mistake:
            self._adopt(config)
            log.info("the settings were read again")
        self._health.is_prompted = True

    def _adopt(self, config: Config) -> None:
        """A job whose own settings are unchanged is not disturbed."""
        self._config, address = config, config.settings.metrics
        jobs = [*snapshot_jobs(config), *later_jobs(config), Health()]
        jobs += [Metrics(address)] if address else []
        self._retire([job for job in self._slots if job not in jobs])
        self._slots = {job: self._slots.get(job) or _Slot(job) for job in jobs}
        for slot in self._slots.values():
            slot.ask_at = 0
        if not address:
            lastrun.note(facts.METRICS, [])

    def _retire(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._dismiss(self._slots.pop(job).worker)

    def _dismiss(self, worker: Worker | None) -> None:
        if worker:
            worker.stop()
            self._leaving.append(worker)


def run() -> None:
    # cron holds the lock for an instant when it looks for the daemon.
    with locked(service.LOCK, "The daemon", patience=2):
        _Daemon().run()
