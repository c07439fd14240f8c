"""The facts and alerts, for Prometheus."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from threading import Event, Lock
from typing import NoReturn

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily

from lpreserver import lastrun, retention
from lpreserver.config import read, values
from lpreserver.config.model import Config
from lpreserver.health.alerts import LEVELS, find_alerts, last_scrub
from lpreserver.health.facts import Facts, observe
from lpreserver.lastrun import LastRun
from zfscore.errors import Problem
from zfscore.vdevs import ERROR_KINDS

_FRESH_SECONDS = 5
_HELP = {
    "checked_timestamp_seconds": "When these figures were read.",
    "problem": "1 for each problem that lpreserver check reports.",
    "undelivered_messages": "Messages that could not be delivered.",
    "pool_online": "Whether the pool is ONLINE.",
    "pool_used_ratio": "How full the pool is.",
    "pool_errors": "Errors of the pool's disks since they were last cleared.",
    "scrub_timestamp_seconds": "When the last scrub finished; 0 for never.",
    "snapshot_timestamp_seconds": "When the newest scheduled snapshot was taken; 0 for never.",
    "replication_timestamp_seconds": "When the last good replication started; 0 for never.",
    "verification_timestamp_seconds": "When the last good verification started; 0 for never.",
    "transfer_bytes": "What the running transfer has moved.",
    "arrival_timestamp_seconds": "When a client's newest snapshot was noted; 0 for never.",
    "target_used_ratio": "How much of its room a target or a client has used.",
}

Sample = tuple[str, dict[str, str], float]


def samples(config: Config, facts: Facts) -> Iterator[Sample]:
    def run_of(job_id: str) -> LastRun:
        return facts.runs.get(job_id, LastRun())

    yield "checked_timestamp_seconds", {}, facts.now
    yield "undelivered_messages", {}, len(facts.undelivered)
    for alert in find_alerts(config, facts):
        severity = LEVELS[alert.level].lower()
        yield "problem", {"kind": alert.kind, "subject": alert.subject, "severity": severity}, 1
    for pool, condition in facts.pools.items():
        yield "pool_online", {"pool": pool}, condition.state == "ONLINE"
        if topology := condition.topology:
            yield "pool_used_ratio", {"pool": pool}, condition.capacity / 100
            yield "scrub_timestamp_seconds", {"pool": pool}, last_scrub(facts, pool)
            for index, kind in enumerate(ERROR_KINDS):
                count = sum(leaf.errors[index] for leaf in topology.leaves())
                yield "pool_errors", {"pool": pool, "kind": kind}, count
    for schedule in config.schedules:
        dataset = facts.tree.get(schedule.dataset)
        newest = retention.newest_time(dataset.snapshots, facts.now) if dataset else 0
        yield "snapshot_timestamp_seconds", {"dataset": schedule.dataset}, newest
    for route in config.routes:
        labels = {"dataset": route.dataset, "target": route.destination}
        running, verified = facts.running.get(route.id), run_of(lastrun.id_of("verify", route.id))
        yield "replication_timestamp_seconds", labels, run_of(route.id).succeeded
        yield "verification_timestamp_seconds", labels, verified.succeeded
        yield "transfer_bytes", labels, running.done if running else 0
        yield "target_used_ratio", {"target": route.destination}, run_of(route.id).full / 100
    for client in config.clients:
        run = run_of(lastrun.id_of("client", client.dataset))
        yield "arrival_timestamp_seconds", {"client": client.dataset}, run.succeeded
        yield "target_used_ratio", {"target": client.dataset}, run.full / 100


class _Collector:
    def __init__(self, look: Callable[[], tuple[Config, Facts]]) -> None:
        self._look = look

    def collect(self) -> list[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"lpreserver_{name}", _HELP[name]) for name in _HELP}
        for name, labels, value in samples(*self._look()):
            families[name].add_sample(families[name].name, labels, float(value))
        return list(families.values())


def _registry(look: Callable[[], tuple[Config, Facts]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(look))
    return registry


def as_text(config: Config, facts: Facts) -> bytes:
    return generate_latest(_registry(lambda: (config, facts)))


def serve(address: str, config: Config, listening: Callable[[], None]) -> NoReturn:
    one_at_a_time = Lock()

    @lru_cache(maxsize=1)
    def look_in(_period: float) -> tuple[Config, Facts]:
        nonlocal config
        with suppress(Problem):
            config = read.load()
        return config, observe(config)

    def look() -> tuple[Config, Facts]:
        with one_at_a_time:
            return look_in(time.monotonic() // _FRESH_SECONDS)

    _, host, port = values.endpoint(address, 1)
    try:
        start_http_server(port, host, _registry(look))
    except OSError as error:
        remedy = "Choose another port with: lpreserver set metrics PORT"
        raise Problem(f"The metrics cannot be served at {address}.", str(error), remedy) from None
    listening()
    while True:
        Event().wait()
