"""What is wrong, given the facts. It reads neither pool nor clock."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lpreserver import due, lastrun, retention
from lpreserver.config.model import Client, Config, Route, Schedule
from lpreserver.health.facts import OWN_TROUBLES, Facts
from lpreserver.lastrun import LastRun
from lpreserver.timing import DAY, HOUR
from zfscore.condition import Condition
from zfscore.names import pool_of
from zfscore.terminal import counted

# As Nagios numbers them.
WARNING, CRITICAL = 1, 2
LEVELS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_NEARLY_FULL = 97
# Debian's own job leaves up to five weeks between two scrubs.
_UNSCHEDULED_SCRUB = 70 * DAY
# The subjects of the mails, by kind.
TITLES = {
    "pool": "zpool issue",
    "disk": "zpool issue",
    "space": "Low space",
    "target-space": "Low space",
    "snapshot-failed": "FAILED - Automated Snapshot",
    "replication-failed": "FAILED - Automated Replication",
    "verification-failed": "FAILED - Automated Verification",
    "scrub-failed": "FAILED - Automated Scrub",
    "pruning-failed": "FAILED - Automated Pruning",
    "snapshot-overdue": "Overdue snapshot",
    "replication-overdue": "Overdue backup",
    "verification-overdue": "Overdue verification",
    "scrub-overdue": "Overdue scrub",
    "slow": "Long replication",
    "settings": "Settings issue",
    "mail": "Undelivered mail",
}


class Alert(NamedTuple):
    kind: str
    # A pool, a disk, a dataset or a target.
    subject: str
    level: int
    text: str
    # When this changes, the admin hears again without waiting for the daily reminder.
    cause: str = ""


def find_alerts(config: Config, facts: Facts) -> list[Alert]:
    """The gravest first."""
    found = [*_of_machine(facts)]
    # A disk that comes and goes is judged by the run that imports it.
    passing = {pool_of(route.remote) for route in config.routes if route.pools}
    for pool, condition in facts.pools.items():
        if pool not in passing or not condition.topology:
            found += _of_pool(config, facts, pool, condition)
    for pool in {scrub.pool for scrub in config.scrubs} - facts.pools.keys() - passing:
        found.append(Alert("pool", pool, CRITICAL, f"The pool {pool} is not imported."))
    for schedule in config.schedules:
        found += _of_schedule(facts, schedule)
    for route in config.routes:
        found += _of_route(config, facts, route)
    for client in config.clients:
        found += _of_client(config, facts, client)
    return sorted(found, key=lambda alert: -alert.level)


def last_scrub(facts: Facts, pool: str) -> float:
    topology = facts.pools[pool].topology
    remembered = facts.runs.get(lastrun.id_of("scrub", pool), LastRun()).succeeded
    return max(remembered, topology.scan.scrub_finished if topology else 0)


def _of_machine(facts: Facts) -> Iterator[Alert]:
    if facts.blindness:
        yield Alert("pool", "zfs", CRITICAL, f"ZFS cannot be asked. {facts.blindness}")
    for job_id in OWN_TROUBLES:
        if run := facts.runs.get(job_id):
            yield Alert("settings", job_id, WARNING, run.message)
    if waiting := facts.undelivered:
        text = f"{counted(len(waiting), 'message')} could not be delivered. {waiting[-1].error}"
        yield Alert("mail", "outbox", WARNING, f"{text} See: lpreserver mail list")


def _of_pool(config: Config, facts: Facts, pool: str, condition: Condition) -> Iterator[Alert]:
    see = f"See: zpool status -v {pool}"
    if condition.state not in ("ONLINE", "TRANSITIONING"):
        text = f"The pool {pool} is {condition.state}. {see}"
        yield Alert("pool", pool, CRITICAL, text, condition.state)
    if not (topology := condition.topology):
        return
    for subject, text in topology.ailments().items():
        yield Alert("disk", subject, CRITICAL, f"{text} {see}", _without_numbers(text))
    if 100 - condition.room >= _NEARLY_FULL:
        yield Alert("space", pool, CRITICAL, f"{pool} is full: {condition.room}% is left.")
    elif condition.capacity > config.settings.duwarn:
        yield Alert("space", pool, WARNING, f"{pool} is {condition.capacity}% full.")

    job_id = lastrun.id_of("scrub", pool)
    yield from _failure(facts, job_id, "scrub", pool, f"The scrub of {pool} did not start:")
    period = next((s.frequency.period for s in config.scrubs if s.pool == pool), None)
    scrubbed = last_scrub(facts, pool)
    limit = period + 2 * DAY if period else _UNSCHEDULED_SCRUB
    if facts.now - (scrubbed or condition.created) > limit and not topology.scan.is_running:
        when = f"for {age_text(facts.now - scrubbed)}" if scrubbed else "as far as is known"
        text = f"{pool} has not been scrubbed {when}. Run: zpool scrub {pool}"
        yield Alert("scrub-overdue", pool, WARNING, text)


def _of_schedule(facts: Facts, schedule: Schedule) -> Iterator[Alert]:
    name, job_id = schedule.dataset, lastrun.id_of("snapshots", schedule.dataset)
    failures = [
        *_failure(facts, job_id, "snapshot", name, f"The last snapshot job failed in {name}:")
    ]
    yield from failures
    if name not in facts.tree:
        pool = facts.pools.get(pool_of(name))
        if not (failures or facts.blindness or (pool and not pool.topology)):
            yield Alert("snapshot-failed", name, CRITICAL, f"The dataset {name} does not exist.")
        return
    period = schedule.frequency.period or 0
    newest = retention.newest_time(facts.tree[name].snapshots, facts.now)
    # A day can have 25 hours.
    limit = period + min(max(period, 600), 2 * HOUR)
    if facts.now - (newest or facts.configured_at) > limit:
        age = f"is {age_text(facts.now - newest)} old" if newest else "was never taken"
        text = f"The newest scheduled snapshot of {name} {age}. Is cron or the daemon running?"
        yield Alert("snapshot-overdue", name, CRITICAL, text)


def _of_route(config: Config, facts: Facts, route: Route) -> Iterator[Alert]:
    place, run = route.destination, facts.runs.get(route.id)
    yield from _failure(facts, route.id, "replication", place, f"The last run to {place} failed:")
    what = f"replication to {place}"
    yield from _overdue(facts, run, due.overdue_after(config, route), "replication", place, what)
    yield from _unfed(config, facts, route)
    yield from _long_run(facts, route.id, place)
    yield from _low_space(config, run, place)
    for problem in due.idle_routes(config, [route]):
        yield Alert("settings", place, WARNING, str(problem))
    job_id = lastrun.id_of("verify", route.id)
    yield from _failure(facts, job_id, "verification", place, f"{place} failed its verification:")
    if route.verify:
        limit, what = 2 * (route.verify.period or 0) + DAY, f"verification of {place}"
        yield from _overdue(facts, facts.runs.get(job_id), limit, "verification", place, what)


def _unfed(config: Config, facts: Facts, route: Route) -> Iterator[Alert]:
    """Runs that find nothing to send succeed, while the backup ages."""
    name, limit = route.dataset, due.overdue_after(config, route)
    if limit and name in facts.tree and not due.feeding(config, route):
        run = facts.runs.get(route.id)
        age = facts.now - facts.snapshotted.get(name, run.since if run else facts.configured_at)
        if age > limit:
            text = f"{name} has had no snapshot for {age_text(age)}, so {route.destination} ages."
            yield Alert(
                "snapshot-overdue", route.destination, WARNING, f"{text} It has no schedule."
            )


def _of_client(config: Config, facts: Facts, client: Client) -> Iterator[Alert]:
    home = client.dataset
    upkeep, pull = lastrun.id_of("client", home), lastrun.id_of("pull", home)
    yield from _failure(facts, upkeep, "pruning", home, f"The upkeep of {home} failed:")
    yield from _failure(facts, pull, "replication", home, f"The last pull into {home} failed:")
    run = facts.runs.get(upkeep)
    for alert in _overdue(facts, run, client.overdue, "replication", home, f"backup into {home}"):
        hint = "No new snapshot has arrived. Is the client up, and does it take snapshots?"
        yield alert._replace(text=f"{alert.text} {hint}")
    yield from _long_run(facts, pull, home)
    yield from _low_space(config, run, home)


def _failure(facts: Facts, job_id: str, job: str, subject: str, heading: str) -> Iterator[Alert]:
    if message := facts.runs.get(job_id, LastRun()).message:
        # The same trouble comes with the name of a new snapshot each time.
        cause = _without_numbers(message)
        yield Alert(f"{job}-failed", subject, CRITICAL, f"{heading}\n{message}", cause)


def _overdue(
    facts: Facts, run: LastRun | None, limit: int, job: str, subject: str, what: str
) -> Iterator[Alert]:
    age = facts.now - (run.succeeded or run.since if run else facts.configured_at)
    if limit and age > limit:
        text = f"No {what} has succeeded for {age_text(age)}."
        yield Alert(f"{job}-overdue", subject, CRITICAL if job == "replication" else WARNING, text)


def _long_run(facts: Facts, job_id: str, place: str) -> Iterator[Alert]:
    run = facts.runs.get(job_id)
    if run and job_id in facts.running and facts.now - run.started > DAY:
        text = f"Replication to {place} has been running for {age_text(facts.now - run.started)}."
        yield Alert("slow", place, WARNING, f"{text} No newer snapshot is sent meanwhile.")


def _low_space(config: Config, run: LastRun | None, place: str) -> Iterator[Alert]:
    if run and run.full > min(config.settings.duwarn, _NEARLY_FULL - 1):
        level = CRITICAL if run.full >= _NEARLY_FULL else WARNING
        yield Alert("target-space", place, level, f"{place} has used {run.full}% of its room.")


def _without_numbers(text: str) -> str:
    return re.sub("[0-9]+", "", text)


def age_text(seconds: float) -> str:
    for unit, length in (("day", DAY), ("hour", HOUR), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(int(seconds // length), unit)
    return counted(int(seconds), "second")
