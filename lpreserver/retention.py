"""The names of scheduled snapshots, and which of them have expired."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from time import gmtime
from typing import Literal, NamedTuple, TypeAlias

from lpreserver.timing import DAY, HOUR
from zfscore.model import Version
from zfscore.names import SCHEDULED_LABEL


class Tiers(NamedTuple):
    """How many periods keep their first snapshot. Only periods that have one count, so neither
    a pause, nor a flood, nor a wrong clock empties a tier.
    """

    # The newest so many snapshots.
    last: int = 0
    # The days, before the newest one, that keep every snapshot.
    all: int = 0
    hourly: int = 0
    daily: int = 0
    weekly: int = 0
    monthly: int = 0
    yearly: int = 0

    def __str__(self) -> str:
        return ",".join(f"{tier}={count}" for tier, count in self._asdict().items() if count)

    def kept(self, times: Sequence[float]) -> set[int]:
        """Positions in `times`, which is in the order of creation. The newest always stays."""
        chosen = set(range(len(times))[-max(self.last, 1) :])
        for tier, period_of in _PERIODS.items():
            if count := getattr(self, tier):
                members = defaultdict(list)
                for position, time in enumerate(times):
                    members[period_of(time)].append(position)
                periods = list(members.values())
                if tier == "all":
                    chosen.update(*periods[-count - 1 :])
                else:
                    chosen.update(period[0] for period in periods[-count:])
        return chosen


Keep: TypeAlias = int | Literal["auto"] | Tiers

_PERIODS: Mapping[str, Callable[[float], object]] = {
    "all": lambda time: time // DAY,
    "hourly": lambda time: time // HOUR,
    "daily": lambda time: time // DAY,
    # 1970 began on a Thursday, and weeks begin on Monday.
    "weekly": lambda time: (time // DAY + 3) // 7,
    "monthly": lambda time: gmtime(time)[:2],
    "yearly": lambda time: gmtime(time)[0],
}
# Up to each age, `auto` keeps the newest snapshot among those whose names start alike.
_THINNING = (
    (HOUR, "auto-YYYY-MM-DD-HH-MM-SS"),
    (DAY, "auto-YYYY-MM-DD-HH"),
    (30 * DAY, "auto-YYYY-MM-DD"),
    (365 * DAY, "auto-YYYY-MM"),
)


def stamped(prefix: str, now: float) -> str:
    return f"{prefix}-{datetime.fromtimestamp(now, UTC):%Y-%m-%d-%H-%M-%S}"


@lru_cache(maxsize=4096)
def scheduled_time(label: str) -> float | None:
    """When a scheduled snapshot was taken; None for every other name."""
    if match := SCHEDULED_LABEL.fullmatch(label):
        year, month, day, hour, minute, second = map(int, match.groups())
        try:
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        except ValueError:
            pass
    return None


def scheduled(snapshots: Sequence[Version]) -> list[Version]:
    return [s for s in snapshots if scheduled_time(s.label) is not None]


def newest_time(snapshots: Iterable[Version], now: float) -> float:
    """Of the scheduled ones that are not from the future; 0 if there is none."""
    times = (scheduled_time(snapshot.label) or 0 for snapshot in snapshots)
    return max((time for time in times if time <= now), default=0)


def expired(snapshots: Sequence[Version], keep: Keep, now: float) -> list[Version]:
    """Picks from one dataset's snapshots, oldest first. The newest scheduled one always stays."""
    ours = scheduled(snapshots)
    if isinstance(keep, int):
        return ours[:-keep]
    if isinstance(keep, Tiers):
        kept = keep.kept([scheduled_time(snapshot.label) or 0 for snapshot in ours])
        return [snapshot for position, snapshot in enumerate(ours) if position not in kept]

    doomed, taken = [], set()
    for snapshot in reversed(ours):
        age = now - (scheduled_time(snapshot.label) or 0)
        period = next((snapshot.label[: len(form)] for top, form in _THINNING if age <= top), None)
        if snapshot is not ours[-1] and (period is None or period in taken):
            doomed.append(snapshot)
        taken.add(period)
    return doomed[::-1]
