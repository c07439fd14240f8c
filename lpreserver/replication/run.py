"""Runs a route to its end, through cut links."""

import time
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from lpreserver import lastrun, log
from lpreserver.config.model import Config, Route
from lpreserver.replication import explain, record
from lpreserver.replication.attempt import Attempt
from lpreserver.replication.plan import Exceptions
from lpreserver.replication.report import Report, Watcher
from lpreserver.replication.sides import both_sides, observe_sides, start_reading
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.targets.base import LinkLost
from lpreserver.replication.targets.connect import connect
from lpreserver.replication.targets.link import Link
from lpreserver.replication.vigil import Vigil, WindowClosed
from lpreserver.timing import Window
from zfscore.errors import Problem
from zfscore.holds import lock_for, tag_for
from zfscore.locks import AlreadyRunning, locked
from zfscore.threads import Background

_LONGEST_PAUSE = 60
# How long an admin's command waits for a run to end.
_PATIENCE = 30
_NO_EXCEPTIONS = Exceptions()


def route_lock(route: Route, patience: float = _PATIENCE) -> AbstractContextManager[None]:
    job = f"Replication of {route.dataset} to {route.destination}"
    return locked(lock_for(tag_for(route.id)), job, patience)


def rehearse(config: Config, route: Route) -> Report:
    report = Report(route, dry_run=True)
    try:
        with both_sides(config, route) as sides:
            Attempt(config, report, sides, Watcher(), Exceptions()).rehearse()
    except Problem as problem:
        report.failures.append(problem)
    return report


def replicate(
    config: Config,
    route: Route,
    watcher: Watcher,
    link: Link | None = None,
    window: Window | None = None,
) -> Report:
    """A `link` is left open for the next run. Only a run that is given a `window` heeds it."""
    try:
        with route_lock(route, patience=0):
            return replicate_locked(config, route, watcher, link, window)
    except AlreadyRunning as problem:
        return Report(route, failures=[problem], skipped=True)


def replicate_locked(
    config: Config,
    route: Route,
    watcher: Watcher,
    kept: Link | None = None,
    window: Window | None = None,
    exceptions: Exceptions = _NO_EXCEPTIONS,
) -> Report:
    report, link = Report(route), kept or Link(lambda: connect(route, is_judged=True))
    with Vigil(route.id, route.timeout, window, link.interrupt, watcher) as vigil:
        run = lastrun.begin(route.id)
        try:
            with ExitStack() as closing:
                closing.callback(link.drop)
                _persevere(config, report, link, vigil, exceptions)
                if kept and not vigil.verdict:
                    closing.pop_all()
        except Problem as problem:
            report.failures.append(problem)
        except OSError as error:
            report.failures.append(Problem(f"{route.dataset} was not replicated.", str(error)))

        report.warnings = list({str(warning): warning for warning in report.warnings}.values())
        outcome = "failed" if report.failures else "paused" if report.paused else "ok"
        outcome = "interrupted" if report.interrupted else outcome
        full = run.full if report.full is None else report.full
        run = run._replace(complete=report.complete or run.complete, full=full)
        lastrun.end(route.id, run, report.failures, outcome)
    _log(report, outcome)
    return report


def _persevere(
    config: Config, report: Report, link: Link, vigil: Vigil, exceptions: Exceptions
) -> None:
    """Tries again with growing pauses. Any progress on the target starts the count afresh."""
    route, retries, last_position = report.route, 0, None
    # A connection from an earlier run may have died since, which is no failure of this one.
    is_stale = link.is_open
    while True:
        report.failures = []
        try:
            reading = start_reading(config, route)
            describing = Background(partial(_describe, config, reading))
            sides = observe_sides(route, reading, link)
            is_stale = False
            if last_position not in (None, position := _position(sides.remote)):
                retries = 0
            last_position = position
            attempt = Attempt(config, report, sides, vigil, exceptions)
            attempt.apply(describing)
            exceptions, passing = attempt.exceptions, attempt.passing
            if attempt.learned:
                continue
        except LinkLost as problem:
            link.drop()
            if isinstance(vigil.verdict, WindowClosed):
                report.paused = True
                return
            if is_stale and not vigil.verdict:
                is_stale = False
                continue
            lost = vigil.verdict or problem
            resume = f"It resumes by itself, or now with: {explain.command(route, 'run')}"
            passing = Problem(lost.what, lost.why, lost.try_next or resume)
            report.failures.append(passing)
        if passing is None:
            return
        if retries >= route.retries or vigil.verdict:
            report.interrupted = True
            return
        wait_to_retry(passing, retries, vigil)
        retries += 1


def _describe(config: Config, reading: Background[Source]) -> record.Record:
    return record.describe(reading.result(), config.is_unwanted)


def wait_to_retry(problem: Problem, retries: int, watcher: Watcher) -> None:
    import random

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
