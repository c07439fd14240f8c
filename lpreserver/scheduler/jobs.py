"""The jobs that the settings ask for. Each works out for itself whether it is due."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from lpreserver import due, lastrun, scrubs, store
from lpreserver.config.model import Client, Config, Route, Scrub
from lpreserver.health import facts, monitor
from lpreserver.replication.report import Watcher
from lpreserver.replication.run import replicate
from lpreserver.replication.targets.connect import connect
from lpreserver.replication.targets.link import Link
from lpreserver.replication.targets.removable import plugged_guid
from lpreserver.scheduler.job import OFTEN, Job, Result, carry_out
from lpreserver.server import pull, upkeep
from lpreserver.snapshots.job import run_job
from lpreserver.summaries import replication_lines, snapshot_lines
from lpreserver.timing import DAY, Timing, Window, beat_of
from zfscore.condition import pool_states
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.names import pool_of


@dataclass(frozen=True)
class Snapshots(Job):
    title = "Snapshot"
    # All of one pool.
    tops: tuple[str, ...]
    frequencies: tuple[Timing, ...]

    @property
    def beat(self) -> Timing:
        return beat_of(self.frequencies)

    @property
    def records(self) -> list[str]:
        return [lastrun.id_of("snapshots", top) for top in self.tops]

    def run(self, config: Config, is_prompted: bool) -> Result:
        # The health check reports that, and the snapshots as soon as they are overdue.
        if pool_states().get(pool_of(self.tops[0])) == "SUSPENDED":
            return Result(was_busy=True)
        report = run_job(config, self.tops, only_if_due=True)
        return Result([*snapshot_lines(report)], (), report.failures, report.datasets)


def _is_open(window: Window | None) -> bool:
    return not window or window.is_open(time.time(), None)


@dataclass(frozen=True)
class _OfRoute(Job):
    route: Route

    def is_ready(self) -> bool:
        is_there = self.route.time.text != "plug" or bool(plugged_guid(self.route))
        return is_there and _is_open(self.route.window)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Jobs that share a disk wait their turn here, where the wait is not taken for a hang."""
        turn = locked(f"turn-{pool_of(self.route.remote)}") if self.route.pools else nullcontext()
        with super().lock(), turn:
            yield


@dataclass(frozen=True)
class Replication(_OfRoute):
    title = "Replication"

    @property
    def beat(self) -> Timing:
        return beat_of([self.route.time])

    @property
    def records(self) -> list[str]:
        return [self.route.id]

    def period(self, config: Config) -> int:
        return due.period_of(config, self.route) or DAY

    @cached_property
    def _link(self) -> Link:
        return Link(lambda: connect(self.route))

    def follows(self, config: Config, snapshotted: Sequence[str]) -> bool:
        is_led = self.route.time.text in ("sync", "plug")
        return is_led and due.carries(config, self.route, snapshotted)

    def run(self, config: Config, is_prompted: bool) -> Result:
        route, now = self.route, time.time()
        if not (is_prompted and not route.time.period):
            newest = 0 if route.time.period else due.newest_snapshot(config, route, now)
            if not due.is_due(route.time, lastrun.load(route.id), newest, now, None):
                return Result()
        kept = self._link if route.login else None
        report = replicate(config, route, Watcher(), kept, route.window)
        if report.skipped:
            return Result(was_busy=True)
        bare = [
            Problem(f"{name} has no snapshot, so no backup.") for name in report.without_snapshots
        ]
        # A schedule sees to a new dataset by itself.
        warnings = report.warnings + ([] if due.feeding(config, route) else bare)
        return Result([*replication_lines(report)], warnings, report.failures)

    def close(self) -> None:
        self._link.drop()


@dataclass(frozen=True)
class Verification(_OfRoute):
    title = "Verification"

    @property
    def records(self) -> list[str]:
        return [lastrun.id_of("verify", self.route.id)]

    def run(self, config: Config, is_prompted: bool) -> Result:
        from lpreserver.verify.run import verify

        route, last = self.route, lastrun.load(self.records[0])
        replicated = lastrun.load(route.id)
        if not (route.verify and replicated and replicated.succeeded):
            return Result()
        # A damaged replica stays so, and reading it all again every half hour would help nobody.
        is_cut = last and last.outcome in ("interrupted", "unfinished")
        if not (is_cut or route.verify.is_due(last.started if last else 0, time.time(), None)):
            return Result()
        verdict = verify(config, route, Watcher())
        return Result([*verdict.lines()], verdict.warnings, verdict.failures)


@dataclass(frozen=True)
class Scrubbing(Job):
    title = "Scrub"
    scrub: Scrub

    @property
    def records(self) -> list[str]:
        return [lastrun.id_of("scrub", self.scrub.pool)]

    def run(self, config: Config, is_prompted: bool) -> Result:
        has_finished = scrubs.tend(self.scrub)
        return Result([f"The scrub of {self.scrub.pool} has finished."] * has_finished)


@dataclass(frozen=True)
class Upkeep(Job):
    title = "Pruning"
    client: Client

    @property
    def beat(self) -> Timing:
        return OFTEN

    @property
    def records(self) -> list[str]:
        return [lastrun.id_of("client", self.client.dataset)]

    def run(self, config: Config, is_prompted: bool) -> Result:
        pruned, warnings = upkeep.tend(self.client)
        lines = [f"Pruned {len(pruned)} in {self.client.dataset}."] * bool(pruned)
        return Result(lines, warnings)


@dataclass(frozen=True)
class Pull(Job):
    title = "Replication"
    client: Client
    timing: Timing

    @property
    def beat(self) -> Timing:
        return beat_of([self.timing])

    @property
    def records(self) -> list[str]:
        return [lastrun.id_of("pull", self.client.dataset)]

    def is_ready(self) -> bool:
        return _is_open(self.client.window)

    def run(self, config: Config, is_prompted: bool) -> Result:
        if not due.is_due(self.timing, lastrun.load(self.records[0]), 0, time.time(), None):
            return Result()
        said, failures = pull.pull(self.client, self.client.window)
        # At once, or the health check could take the client for overdue.
        carry_out(Upkeep(self.client), config, is_prompted=False)
        return Result([said], [Problem(said)] * ("WARNING" in said), failures)


@dataclass(frozen=True)
class Health(Job):
    title = "Health"

    @property
    def beat(self) -> Timing:
        return OFTEN

    @property
    def records(self) -> list[str]:
        return [facts.HEALTH]

    def run(self, config: Config, is_prompted: bool) -> Result:
        store.forget(facts.HEALTH)
        return Result(failures=monitor.look_and_tell(config))


@dataclass(frozen=True)
class Metrics(Job):
    """Only the daemon has this one. It does not end."""

    title = "Metrics"
    address: str

    @property
    def records(self) -> list[str]:
        return [facts.METRICS]

    def run(self, config: Config, is_prompted: bool) -> Result:
        from lpreserver.health import metrics

        metrics.serve(self.address, config, lambda: store.forget(facts.METRICS))


def snapshot_jobs(config: Config) -> list[Job]:
    by_pool = defaultdict(list)
    for schedule in config.schedules:
        by_pool[pool_of(schedule.dataset)].append((schedule.dataset, schedule.frequency))
    return [Snapshots(*zip(*pairs, strict=True)) for pairs in by_pool.values()]


def later_jobs(config: Config) -> list[Job]:
    return [
        *(Replication(route) for route in config.routes if route.time.text != "manual"),
        *(Verification(route) for route in config.routes if route.verify),
        *map(Scrubbing, config.scrubs),
        *map(Upkeep, config.clients),
        *(Pull(client, client.time) for client in config.clients if client.time),
    ]
