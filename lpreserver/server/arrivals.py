"""When a client's snapshots arrived, by the server's own clock, and which have expired.

A client chooses the names and dates of its snapshots, but not their transaction groups. So the
server marks the time with snapshots of the client's empty top dataset, which no key can touch.
Whatever has a lower transaction group than a mark had arrived by then.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lpreserver import retention
from lpreserver.retention import Tiers
from zfscore.listing import list_tree
from zfscore.model import Tree, Version
from zfscore.names import parent_of

MARK = "arrived"
EARLIER = "lpreserver:before:"
# As an earlier value: there was none.
ABSENT = "-"


class Mark(NamedTuple):
    version: Version
    created: int

    @property
    def label(self) -> str:
        return self.version.label


def marks_among(snapshots: Sequence[Version]) -> list[Mark]:
    ours = (snapshot for snapshot in snapshots if snapshot.label.startswith(f"{MARK}-"))
    timed = ((s, retention.scheduled_time(s.label.replace(MARK, "auto", 1))) for s in ours)
    return [Mark(snapshot, int(time)) for snapshot, time in timed if time is not None]


def read_marks(home: str) -> list[Mark]:
    return marks_among(list_tree([home], recursive=False)[home].snapshots)


def earlier_key(txg: int, key: str) -> str:
    """The property that keeps the value which `key` had at the mark with that `txg`."""
    return f"{EARLIER}{txg}:{key}"


def values_at(txg: int, properties: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """What was replaced after that mark, and the properties that have kept it."""
    kept = (
        (key, *key.removeprefix(EARLIER).split(":", 1))
        for key in properties
        if key.startswith(EARLIER)
    )
    later = sorted(((int(at), key, own) for key, at, own in kept if int(at) >= txg), reverse=True)
    return {own: properties[key] for _, key, own in later}, [key for _, key, _ in later]


def has_unmarked(home: str, tree: Tree) -> bool:
    marks = marks_among(tree[home].snapshots)
    newest = (d.snapshots[-1].txg for d in tree.values() if d.snapshots and d.name != home)
    return not marks or any(txg > marks[-1].version.txg for txg in newest)


def plan_pruning(home: str, tree: Tree, keep: Tiers | None) -> list[Version]:
    """The expired snapshots, and then the marks that no longer stand for any."""
    marks = marks_among(tree[home].snapshots)
    if not marks:
        return []
    txgs = [mark.version.txg for mark in marks]

    def arrival(snapshot: Version) -> float:
        position = bisect_left(txgs, snapshot.txg)
        # What is older than the first mark came while the client was still trusted.
        own = retention.scheduled_time(snapshot.label) or 0
        return marks[position].created if position else min(own, marks[0].created)

    origins, in_use = {dataset.origin for dataset in tree.values()}, {0, len(marks) - 1}
    doomed: list[Version] = []
    # By dataset: the names that stay. A child keeps its part of its top's restore points.
    points: dict[str, set[str]] = {}
    for name, dataset in sorted(tree.items()):
        if name == home:
            continue
        dated = [s for s in retention.scheduled(dataset.snapshots) if s.txg <= txgs[-1]]
        kept = keep.kept([*map(arrival, dated)]) if keep else range(len(dated))
        shared = points.get(parent_of(name), set())
        expired = {
            snapshot
            for position, snapshot in enumerate(dated)
            if position not in kept
            and snapshot.label not in shared
            and snapshot.name not in origins
        }
        staying = [snapshot for snapshot in dataset.snapshots if snapshot not in expired]
        points[name] = {s.label for s in staying} if parent_of(name) == home else shared
        in_use.update(bisect_left(txgs, snapshot.txg) for snapshot in staying)
        doomed += [snapshot for snapshot in dated if snapshot in expired]
    return doomed + [mark.version for n, mark in enumerate(marks) if n not in in_use]
