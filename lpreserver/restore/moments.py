"""The ways to name a time in the past."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol, TypeVar

from zfscore import names
from zfscore.errors import Problem
from zfscore.units import parse_duration

_WRITTEN = re.compile(
    r"\d{4}-\d\d-\d\d([ T]+\d\d:\d\d(:\d\d)?)?(?: *(Z|UTC|[+-]\d\d:?\d\d))?", re.I
)
FORMS = "a snapshot's name, 2027-03-31, '2027-03-31 14:30', or an age such as 2h or 3d"


class Dated(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def created(self) -> int: ...


Point = TypeVar("Point", bound=Dated)


class Moment(NamedTuple):
    text: str
    # None if it can only be a snapshot's name.
    time: float | None

    def pick(self, points: Sequence[Point], of: str) -> Point:
        """The one so named, or else the newest that is not later. `points` are oldest first."""
        found = [point for point in points if point.label == self.text]
        if not found and self.time is not None:
            found = [point for point in points if point.created <= self.time]
        if found:
            return found[-1]
        if self.time is None:
            raise Problem(f"{of} has no snapshot {self.text!r}.", f"A time is {FORMS}.")
        oldest = f"The oldest is from {written(points[0].created)}." if points else ""
        raise Problem(f"{of} has no snapshot from {written(self.time)} or before.", oldest)


def parse_moment(text: str, now: float) -> Moment:
    """A day or a minute stands for its end, so that a snapshot listed with it is included."""
    text = text.strip().rpartition("@")[2]
    age = parse_duration(text.lower().replace("yesterday", "1d").removesuffix(" ago"))
    if age is not None:
        return Moment(text, max(0, now - age))
    if form := _WRITTEN.fullmatch(text):
        clock = (form[1] or "").strip(" Tt") or "23:59"
        zone = (form[3] or "").upper().replace("UTC", "Z")
        try:
            start = datetime.fromisoformat(f"{text[:10]}T{clock}{zone}")
            return Moment(text, (start + timedelta(seconds=0 if form[2] else 59)).timestamp())
        except (ValueError, OverflowError) as error:
            raise Problem(f"{text!r} is not a time.", f"{str(error).capitalize()}.") from None
    if not names.is_snapshot(f"pool@{text}"):
        raise Problem(f"{text[:80]!r} is not a time.", f"A time is {FORMS}.")
    return Moment(text, None)


def written(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
