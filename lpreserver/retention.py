"""The names of scheduled snapshots, and which of them have expired."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, TypeAlias

from zfscore.model import Version
from zfscore.names import SCHEDULED_LABEL

Keep: TypeAlias = int | Literal["auto"]

_HOUR, _DAY = 3600, 86400
# Up to each age, `auto` keeps the newest snapshot among those whose names start alike.
_THINNING = (
    (_HOUR, "auto-YYYY-MM-DD-HH-MM-SS"),
    (_DAY, "auto-YYYY-MM-DD-HH"),
    (30 * _DAY, "auto-YYYY-MM-DD"),
    (365 * _DAY, "auto-YYYY-MM"),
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


def expired(snapshots: Sequence[Version], keep: Keep, now: float) -> list[Version]:
    """Picks from one dataset's snapshots, oldest first. The newest scheduled one always stays."""
    ours = scheduled(snapshots)
    if keep != "auto":
        return ours[:-keep]

    doomed, taken = [], set()
    for snapshot in reversed(ours):
        age = now - (scheduled_time(snapshot.label) or 0)
        period = next((snapshot.label[: len(form)] for top, form in _THINNING if age <= top), None)
        if snapshot is not ours[-1] and (period is None or period in taken):
            doomed.append(snapshot)
        taken.add(period)
    return doomed[::-1]
