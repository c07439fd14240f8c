"""How each route's last run ended. It times the next run; it never decides what to send."""

import json
from pathlib import Path
from typing import NamedTuple

from lpreserver import log
from lpreserver.config.model import Route
from lpreserver.files import replace_file

FOLDER = Path("/var/lib/lpreserver")
FORMAT_VERSION = 1


class LastRun(NamedTuple):
    started: float
    # new, ok, failed, interrupted (the link went away) or unfinished (running or killed).
    outcome: str
    message: str = ""


def load(route: Route) -> LastRun | None:
    try:
        fields = json.loads(_path(route).read_text())
        return LastRun(float(fields["started"]), str(fields["outcome"]), str(fields["message"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save(route: Route, run: LastRun) -> None:
    try:
        replace_file(_path(route), json.dumps({"version": FORMAT_VERSION, **run._asdict()}))
    except OSError as error:
        # A full disk is no time to stop making backups.
        log.warning(f"The result could not be saved: {error}")


def forget(route: Route) -> None:
    _path(route).unlink(missing_ok=True)


def _path(route: Route) -> Path:
    return FOLDER / f"{route.id}.json"
