"""How each job's last run ended. It times the next run; it never decides what to send or prune."""

import time
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from lpreserver import store
from lpreserver.config.read import changed_at
from zfscore.errors import Problem

_PROBLEMS_SHOWN = 5
_UNFINISHED = ("failed", "interrupted", "paused", "unfinished")


class LastRun(NamedTuple):
    started: float = 0.0
    # new, ok, failed, interrupted (the link went away), paused (the window closed) or
    # unfinished (running or killed).
    outcome: str = "new"
    # What failed. It stays while the next run is under way.
    message: str = ""
    # Of a route: the top dataset's newest snapshot at the last run without failures.
    complete: str = ""
    # When the last run without failures started.
    succeeded: float = 0.0
    # When the job was set up, for one that has never succeeded.
    since: float = 0.0
    # How full the target was, in percent.
    full: int = 0

    @property
    def needs_retry(self) -> bool:
        return self.outcome in _UNFINISHED


def id_of(kind: str, name: str) -> str:
    """For the jobs that have no id of their own, as a route has."""
    return f"{kind}-{zlib.crc32(name.encode()):08x}"


def summary(failures: Sequence[Problem]) -> str:
    lines = [" ".join(str(problem).split()) for problem in failures[:_PROBLEMS_SHOWN]]
    more = len(failures) - len(lines)
    return "\n".join([*lines, f"And {more} more."] if more else lines)


def load(job_id: str) -> LastRun | None:
    fields = store.load(job_id)
    try:
        known = {k: type(v)(fields[k]) for k, v in LastRun._field_defaults.items() if k in fields}
    except (ValueError, TypeError):
        return None
    # The first release stored neither of these.
    started = known.get("started", 0.0)
    implied = {"succeeded": started * (known.get("outcome") == "ok"), "since": started}
    return LastRun(**implied | known) if known else None


def load_or_new(job_id: str) -> LastRun:
    return load(job_id) or LastRun(since=changed_at() or time.time())


def save(job_id: str, run: LastRun) -> None:
    store.save(job_id, run._asdict())


def begin(job_id: str) -> LastRun:
    """The record stays if this process dies, so that the next scheduled check resumes the work."""
    save(job_id, run := load_or_new(job_id)._replace(started=time.time(), outcome="unfinished"))
    return run


def end(job_id: str, run: LastRun, failures: Sequence[Problem], outcome: str = "") -> None:
    outcome = outcome or ("failed" if failures else "ok")
    succeeded = run.started if outcome == "ok" else run.succeeded
    # A run that its window has ended has not shown that the earlier trouble is over.
    message = summary(failures) or (run.message if outcome == "paused" else "")
    save(job_id, run._replace(outcome=outcome, message=message, succeeded=succeeded))


def note(job_id: str, failures: Sequence[Problem]) -> None:
    """For a job that the pool itself keeps time for: there is a record only while it fails."""
    if failures:
        end(job_id, LastRun(time.time()), failures)
    else:
        store.forget(job_id)
