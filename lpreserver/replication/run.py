"""Runs a route to its end, through cut links."""

import random
import time
from contextlib import AbstractContextManager

from lpreserver import lastrun, log
from lpreserver.config.model import Config, Route
from lpreserver.replication import explain
from lpreserver.replication.attempt import Attempt
from lpreserver.replication.plan import Exceptions
from lpreserver.replication.report import Report, Watcher
from lpreserver.replication.sides import both_sides
from lpreserver.replication.state import Remote
from lpreserver.replication.targets.base import LinkLost
from zfscore.errors import Problem
from zfscore.holds import lock_for, tag_for
from zfscore.locks import AlreadyRunning, locked

_LONGEST_PAUSE = 60


def route_lock(route: Route) -> AbstractContextManager[None]:
    return locked(
        lock_for(tag_for(route.id)), f"Replication of {route.dataset} to {route.destination}"
    )


def rehearse(config: Config, route: Route) -> Report:
    report = Report(route, dry_run=True)
    try:
        with both_sides(config, route) as sides:
            Attempt(config, report, sides, Watcher(), Exceptions()).rehearse()
    except Problem as problem:
        report.failures.append(problem)
    return report


def replicate(config: Config, route: Route, watcher: Watcher) -> Report:
    try:
        with route_lock(route):
            return replicate_locked(config, route, watcher, Exceptions())
    except AlreadyRunning as problem:
        log.info(problem)
        return Report(route, failures=[problem], skipped=True)


def replicate_locked(
    config: Config, route: Route, watcher: Watcher, exceptions: Exceptions
) -> Report:
    report, before = Report(route), lastrun.load(route.id)
    run = lastrun.LastRun(time.time(), "unfinished", complete=before.complete if before else "")
    # Stays if this process dies, so that the next scheduled check resumes the work.
    lastrun.save(route.id, run)
    try:
        _persevere(config, report, watcher, exceptions)
    except Problem as problem:
        report.failures.append(problem)
    except OSError as error:
        report.failures.append(Problem(f"{route.dataset} was not replicated.", str(error)))

    report.warnings = list({str(warning): warning for warning in report.warnings}.values())
    outcome = "interrupted" if report.interrupted else "failed" if report.failures else "ok"
    run = run._replace(outcome=outcome, message=lastrun.summary(report.failures))
    lastrun.save(route.id, run._replace(complete=report.complete or run.complete))
    _log(report, outcome)
    return report


def _persevere(config: Config, report: Report, watcher: Watcher, exceptions: Exceptions) -> None:
    """Tries again with growing pauses. Any progress on the target starts the count afresh."""
    route, retries, last_position = report.route, 0, None
    while True:
        report.failures = []
        try:
            with both_sides(config, route) as sides:
                if last_position not in (None, position := _position(sides.remote)):
                    retries = 0
                last_position = position
                attempt = Attempt(config, report, sides, watcher, exceptions)
                attempt.apply()
            exceptions, passing = attempt.exceptions, attempt.passing
            if attempt.learned:
                continue
        except LinkLost as problem:
            resume = f"It resumes by itself, or now with: {explain.command(route, 'run')}"
            passing = Problem(problem.what, problem.why, problem.try_next or resume)
            report.failures.append(passing)
        if passing is None:
            return
        if retries >= route.retries:
            report.interrupted = True
            return
        wait_to_retry(passing, retries, watcher)
        retries += 1


def wait_to_retry(problem: Problem, retries: int, watcher: Watcher) -> None:
    # The spread keeps clients that one sshd turned away from all coming back together.
    pause = min(_LONGEST_PAUSE, 2**retries) * random.uniform(1, 1.25)
    log.warning(f"{problem.what} {problem.why} Trying again in {pause:.0f} s.")
    watcher.retrying(problem, pause)
    time.sleep(pause)


def _position(remote: Remote) -> int:
    newest = [dataset.snapshots[-1].guid for dataset in remote.tree.values() if dataset.snapshots]
    return hash((*newest, *((p.to_guid, p.object, p.offset) for p in remote.partial.values())))


def _log(report: Report, outcome: str) -> None:
    snapshots = sum(len(sent.snapshots) for sent in report.sent.values())
    log.info(
        f"replication of {report.route.dataset} to {report.route.destination}: {outcome}; "
        f"{snapshots} snapshots sent, {len(report.pruned)} pruned on the target"
    )
    for sent in report.sent.values():
        if sent.resumed_at:
            log.info(f"{sent.dataset} was resumed after {sent.resumed_at} bytes")
    for warning in report.warnings:
        log.warning(warning)
    for failure in report.failures:
        log.error(failure)
