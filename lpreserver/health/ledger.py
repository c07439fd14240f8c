"""Which alerts are news. It reads neither file nor clock."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from lpreserver.health.alerts import Alert
from lpreserver.timing import DAY, HOUR

Occasion = Literal["new", "reminder", "recovery"]


class Entry(NamedTuple):
    """An alert that the admin has been told of."""

    alert: Alert
    told: float
    # When it was first found missing; 0 while it lasts.
    gone: float = 0
    is_closed: bool = False
    # It has come back within an hour of its recovery, so the next one waits for a quiet hour.
    is_flapping: bool = False


class News(NamedTuple):
    occasion: Occasion
    alert: Alert


def update(
    ledger: Sequence[Entry], alerts: Sequence[Alert], now: float, unknown: Collection[str] = ()
) -> tuple[list[Entry], list[News]]:
    """Alerts of the `unknown` kinds could not be looked for, so none of them has recovered."""
    known: Mapping[tuple[str, str], Entry] = {entry.alert[:2]: entry for entry in ledger}
    current = {alert[:2]: alert for alert in alerts}
    entries, news = [], []
    for key, alert in current.items():
        entry = known.get(key)
        if occasion := _occasion(entry, alert, now):
            news.append(News(occasion, alert))
            is_flapping = bool(entry and (entry.is_closed or entry.is_flapping))
            entries.append(Entry(alert, now, is_flapping=is_flapping))
        elif entry:
            entries.append(entry._replace(gone=0))
    for entry in (entry for key, entry in known.items() if key not in current):
        gone = entry.gone or now
        is_settled = abs(now - gone) >= HOUR
        if entry.alert.kind in unknown:
            entries.append(entry)
        elif not entry.is_closed and (is_settled or not entry.is_flapping):
            news.append(News("recovery", entry.alert))
            entries.append(entry._replace(gone=now, is_closed=True))
        elif not is_settled:
            entries.append(entry._replace(gone=gone))
    return entries, news


def _occasion(entry: Entry | None, alert: Alert, now: float) -> Occasion | None:
    if not entry or entry.is_closed or alert.level > entry.alert.level:
        return "new"
    # The clock may have been put back.
    waited = abs(now - entry.told)
    if alert.cause != entry.alert.cause and waited >= HOUR:
        return "new"
    return "reminder" if waited >= DAY else None
