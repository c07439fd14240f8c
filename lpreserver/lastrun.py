"""How each job's last run ended. It times the next run; it never decides what to send or prune."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lpreserver import log
from zfscore.errors import Problem
from zfscore.files import replace_file

FOLDER = Path("/var/lib/lpreserver")
FORMAT_VERSION = 1
_PROBLEMS_SHOWN = 5


class LastRun(NamedTuple):
    started: float
    # new, ok, failed, interrupted (the link went away) or unfinished (running or killed).
    outcome: str
    message: str = ""
    # Of a route: the top dataset's newest snapshot at the last run without failures.
    complete: str = ""


def schedule_id(dataset: str) -> str:
    """A schedule has no id of its own, as a route has."""
    return f"snapshots-{zlib.crc32(dataset.encode()):08x}"


def summary(failures: Sequence[Problem]) -> str:
    lines = [" ".join(f"{p.what} {p.why}".split()) for p in failures[:_PROBLEMS_SHOWN]]
    more = len(failures) - len(lines)
    return "\n".join([*lines, f"And {more} more."] if more else lines)


def load(job_id: str) -> LastRun | None:
    try:
        fields = json.loads(_path(job_id).read_text())
        return LastRun(float(fields["started"]), *(str(fields[key]) for key in LastRun._fields[1:]))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save(job_id: str, run: LastRun) -> None:
    try:
        replace_file(_path(job_id), json.dumps({"version": FORMAT_VERSION, **run._asdict()}))
    except OSError as error:
        # A full disk is no time to stop making backups.
        log.warning(f"The result could not be saved: {error}")


def forget(job_id: str) -> None:
    with suppress(OSError):
        _path(job_id).unlink()


def _path(job_id: str) -> Path:
    return FOLDER / f"{job_id}.json"
