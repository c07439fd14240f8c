"""When schedules fall due. Hours are local; nothing here reads the clock."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from math import gcd
from typing import NamedTuple

from zfscore.errors import Problem

HOUR, DAY = 3600, 86400
DEFAULT_HOUR = 22
# Whatever was missed is made up, and health is looked at, at least this often.
LONGEST_BEAT = 1800
_MOST_DAYS = 3650


class BadSchedule(Problem):
    exit_status = 5


class Timing(NamedTuple):
    """At `hour`, every so many `seconds` or `days`, or, with none of them, not by the clock."""

    text: str
    hour: int | None = None
    seconds: int | None = None
    # Either one narrows `hour` down. Monday is 1.
    weekday: int | None = None
    monthday: int | None = None
    days: int | None = None

    @property
    def period(self) -> int | None:
        """The longest time between two runs."""
        if self.hour is None:
            return self.seconds or (self.days and self.days * DAY)
        return DAY * (31 if self.monthday else 7 if self.weekday else 1)

    def period_start(self, now: float, zone: tzinfo | None) -> float | None:
        """The latest moment, up to `now`, at which a run was due. Zone None is the machine's."""
        local = datetime.fromtimestamp(now, zone)
        if self.seconds:
            return int(now) - (local.minute * 60 + local.second) % self.seconds
        if self.hour is None:
            return now - self.days * DAY if self.days else None
        # An hour that a day has twice counts the first time; one that it skips counts an hour on.
        days = filter(self._falls_on, (local.date() - timedelta(days=n) for n in range(64)))
        starts = (datetime.combine(day, time(self.hour), zone).timestamp() for day in days)
        return next(start for start in starts if start <= now)

    def is_due(self, last_start: float, now: float, zone: tzinfo | None) -> bool:
        """A start that lies in the future is from before the clock was put back."""
        start = self.period_start(now, zone)
        return start is not None and not start <= last_start <= now

    def _falls_on(self, day: date) -> bool:
        if self.monthday:
            is_last = (day + timedelta(days=1)).day == 1
            return day.day == self.monthday or (is_last and day.day < self.monthday)
        return self.weekday in (None, day.isoweekday())


class Window(NamedTuple):
    """Minutes after local midnight. It may pass over midnight."""

    opens: int
    closes: int

    def __str__(self) -> str:
        return "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in self)

    def is_open(self, now: float, zone: tzinfo | None) -> bool:
        local = datetime.fromtimestamp(now, zone)
        since_opening = (local.hour * 60 + local.minute - self.opens) % 1440
        return since_opening < (self.closes - self.opens) % 1440


def beat_of(timings: Iterable[Timing]) -> Timing:
    """The slowest rhythm that meets all of them."""
    return Timing("", seconds=gcd(LONGEST_BEAT, *(timing.seconds or 0 for timing in timings)))


def parse_frequency(text: str) -> Timing:
    word = text.strip().lower()
    if word == "auto":
        return Timing(word, seconds=300)
    if timing := _interval(word) or _daily(f"daily@{DEFAULT_HOUR}" if word == "daily" else word):
        return timing
    raise BadSchedule(
        f"{text[:80]!r} is not a frequency.",
        try_next="Use daily@HH (00 to 23), hourly, auto, or minutes or seconds that divide 60, "
        "such as 30min, 5min or 10s.",
    )


def parse_replication_time(text: str) -> Timing:
    word = text.strip().lower()
    if word in ("sync", "manual", "plug"):
        return Timing(word)
    if timing := _interval(word):
        return timing
    if timing := _daily(f"daily@{word.removeprefix('daily@')}"):
        return timing._replace(text=f"{timing.hour:02}")
    raise BadSchedule(
        f"{text[:80]!r} is not a replication time.",
        try_next="Use sync, manual, plug, an hour from 0 to 23, hour, or minutes or seconds that "
        "divide 60, such as 30min or 10s.",
    )


def parse_calendar(text: str) -> Timing:
    """For scrubs and verifications."""
    word = text.strip().lower()
    days = {"daily": "1", "weekly": "7", "monthly": "30"}.get(word, word)
    if re.fullmatch("[0-9]{1,4}", days) and 0 < int(days) <= _MOST_DAYS:
        return Timing(str(int(days)), days=int(days))
    if timing := _daily(word):
        return timing
    if form := re.fullmatch("(weekly|monthly)@([0-9]{1,2})(?:@(.*))?", word):
        day, timing = int(form[2]), _daily(f"daily@{form[3] or DEFAULT_HOUR}")
        if timing and form[1] == "weekly" and 1 <= day <= 7:
            return Timing(f"weekly@{day}@{timing.hour:02}", timing.hour, weekday=day)
        if timing and form[1] == "monthly" and 1 <= day <= 31:
            return Timing(f"monthly@{day:02}@{timing.hour:02}", timing.hour, monthday=day)
    raise BadSchedule(
        f"{text[:80]!r} is not a frequency.",
        try_next="Use daily@HH, weekly@D@HH (1 is Monday, 7 Sunday), monthly@DD@HH, or daily, "
        "weekly, monthly or a number of days.",
    )


def parse_window(text: str) -> Window:
    clock = "([01]?[0-9]|2[0-3]|24(?!:(?!00)))(?::([0-5][0-9]))?"
    if form := re.fullmatch(f"{clock} *[-\u2013] *{clock}", text.strip()):
        ends = (int(form[n]) % 24 * 60 + int(form[n + 1] or 0) for n in (1, 3))
        if (window := Window(*ends)).opens != window.closes:
            return window
    raise BadSchedule(
        f"{text[:80]!r} is not a window.", try_next="Write it as 19:00-06:00, or off."
    )


def _interval(word: str) -> Timing | None:
    if word in ("hour", "hourly"):
        return Timing(word, seconds=HOUR)
    form = re.fullmatch("([1-9][0-9]?) ?(min|s)", word)
    if not form or 60 % int(form[1]):
        return None
    return Timing(form[1] + form[2], seconds=int(form[1]) * (60 if form[2] == "min" else 1))


def _daily(word: str) -> Timing | None:
    form = re.fullmatch("daily@([01]?[0-9]|2[0-3])", word)
    return form and Timing(f"daily@{int(form[1]):02}", hour=int(form[1]))
