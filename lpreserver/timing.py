"""When schedules fall due. Hours are local; nothing here reads the clock."""

import re
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from zfscore.errors import Problem

DEFAULT_HOUR = 22
_SNAPSHOT_MINUTES = {"hourly": 60, "30min": 30, "10min": 10, "5min": 5, "auto": 5}
_REPLICATION_MINUTES = {"hour": 60, "hourly": 60, "30min": 30, "10min": 10, "5min": 5}


class BadSchedule(Problem):
    exit_status = 5


class Timing(NamedTuple):
    """Once a day at `hour`, every so many `minutes`, or, with neither, not by the clock."""

    text: str
    hour: int | None = None
    minutes: int | None = None

    def period_start(self, now: float, zone: tzinfo | None) -> float | None:
        """The latest moment, up to `now`, at which a run was due. Zone None is the machine's."""
        local = datetime.fromtimestamp(now, zone)
        if self.minutes:
            elapsed = (local.minute * 60 + local.second) % (self.minutes * 60)
            return int(now) - elapsed
        if self.hour is None:
            return None
        # An hour that a day has twice counts the first time; one that it skips counts an hour on.
        days = (local.date() - timedelta(days=back) for back in range(3))
        starts = (datetime.combine(day, time(self.hour), zone).timestamp() for day in days)
        return next(start for start in starts if start <= now)


def parse_frequency(text: str) -> Timing:
    word = text.strip().lower()
    if word in _SNAPSHOT_MINUTES:
        return Timing(word, minutes=_SNAPSHOT_MINUTES[word])
    if word == "daily":
        word = f"daily@{DEFAULT_HOUR}"
    if word.startswith("daily@") and (hour := _hour(word.removeprefix("daily@"))) is not None:
        return Timing(f"daily@{hour:02}", hour=hour)
    raise BadSchedule(
        f"{text!r} is not a frequency.",
        try_next="Use daily@HH (00 to 23), hourly, 30min, 10min, 5min or auto.",
    )


def parse_replication_time(text: str) -> Timing:
    word = text.strip().lower()
    if word in _REPLICATION_MINUTES:
        return Timing(word, minutes=_REPLICATION_MINUTES[word])
    if word in ("sync", "manual"):
        return Timing(word)
    if (hour := _hour(word.removeprefix("daily@"))) is not None:
        return Timing(f"{hour:02}", hour=hour)
    raise BadSchedule(
        f"{text!r} is not a replication time.",
        try_next="Use sync, an hour from 0 to 23, hour, 30min, 10min, 5min or manual.",
    )


def _hour(text: str) -> int | None:
    return int(text) if re.fullmatch("[01]?[0-9]|2[0-3]", text) else None
