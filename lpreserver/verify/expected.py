"""Which snapshots a replica must have. It reads neither pool nor clock."""

from collections.abc import Iterator
from typing import NamedTuple

from lpreserver import retention
from lpreserver.config.model import RemoteKeep
from lpreserver.replication import stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import pair
from lpreserver.replication.state import Remote, Source
from lpreserver.timing import DAY
from zfscore.model import Dataset, Version


class Tally(NamedTuple):
    """Of one source dataset. The snapshots are the source's."""

    dataset: Dataset
    replica: Dataset | None
    present: list[Version]
    # They were sent, and no retention accounts for their absence.
    missing: list[Version]
    unsent: list[Version]


def tally(source: Source, remote: Remote, keep: RemoteKeep | None, now: float) -> Iterator[Tally]:
    pairs = pair(source, remote, History(source.tree))
    # A promotion on either side moves snapshots between datasets.
    there = {snapshot.guid for replica in remote.tree.values() for snapshot in replica.snapshots}
    marks = {mark.dataset: mark for mark in source.bookmarks_for(remote.container)}
    days = remote.container.properties.get(stamps.KEPT_DAYS, "")
    # Such a server goes by the time of arrival, which is never earlier than the snapshot's own.
    horizon = now - int(days) * DAY if days.isdecimal() and int(days) else 0
    for dataset in source.selected:
        replica, mark = pairs.get(dataset.name), marks.get(dataset.name)
        present = [snapshot for snapshot in dataset.snapshots if snapshot.guid in there]
        sent = max([snapshot.txg for snapshot in present] + [mark.txg if mark else 0])
        floor = _adopted_at(replica, present)
        absent = [s for s in dataset.snapshots if floor < s.txg <= sent and s.guid not in there]
        if mark and mark.guid not in there | {snapshot.guid for snapshot in absent}:
            absent += [mark] if mark.txg == sent else []
        excused = _expired(replica, absent, keep, now)
        excused |= {s for s in absent if (retention.scheduled_time(s.label) or now) < horizon}
        missing = [s for s in absent if s not in excused or s.txg == sent]
        yield Tally(
            dataset, replica, present, missing, [s for s in dataset.snapshots if s.txg > sent]
        )


def _adopted_at(replica: Dataset | None, present: list[Version]) -> int:
    """The source's txg up to which another tool may have skipped snapshots."""
    if not replica or (stamps.STAMP in replica.local and stamps.ADOPTED not in replica.local):
        return 0
    noted = replica.local.get(stamps.CONTINUED, "")
    return int(noted) if noted.isdecimal() else max((s.txg for s in present), default=0)


def _expired(
    replica: Dataset | None, absent: list[Version], keep: RemoteKeep | None, now: float
) -> set[Version]:
    """Those that the target's retention would take if they were there."""
    if not (replica and absent) or keep is None or keep == "source":
        return set()
    together = sorted([*replica.snapshots, *absent], key=lambda snapshot: snapshot.label)
    return set(retention.expired(together, keep, now))
