"""Scheduled scrubs."""

import time

from lpreserver import lastrun, log
from lpreserver.config.model import Scrub
from zfscore import libzfs, lzc
from zfscore.condition import read_conditions
from zfscore.shell import LOCAL, run

# /usr/lib/zfs-linux/scrub, which Debian runs monthly, passes over a pool that has `disable` here.
_DEBIANS = "org.debian:periodic-scrub"


def take_over(pool: str) -> None:
    if libzfs.get_properties(pool, [_DEBIANS]).get(_DEBIANS) != "disable":
        libzfs.set_properties(pool, {_DEBIANS: "disable"})


def hand_back(pool: str) -> None:
    if lzc.exists(pool):
        run(LOCAL, "zfs", "inherit", _DEBIANS, pool)


def tend(scrub: Scrub) -> bool:
    """Starts the scrub if it is due. Returns whether one has finished since the last call."""
    pool, job_id = scrub.pool, lastrun.id_of("scrub", scrub.pool)
    condition = read_conditions().get(pool)
    # The health check reports a pool that is missing or ailing, and the scrub that is overdue.
    if not (condition and condition.topology and condition.state == "ONLINE"):
        return False
    scan, known = condition.topology.scan, lastrun.load_or_new(job_id)
    # The pool forgets its last scrub at the next resilver, so the record keeps the times.
    now = known._replace(
        started=scan.scrub_started or known.started,
        succeeded=scan.scrub_finished or known.succeeded,
        outcome="ok",
        message="",
    )
    last = now.started or condition.created
    if not scan.is_running and scrub.frequency.is_due(last, time.time(), None):
        run(LOCAL, "zpool", "scrub", pool)
        log.info(f"scrub of {pool} started")
        now = now._replace(started=time.time())
    if now != known:
        lastrun.save(job_id, now)
        take_over(pool)
    return bool(known.started) and now.succeeded != known.succeeded
