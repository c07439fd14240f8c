"""The promotions and renames that give a target the shape of its source."""

from lpreserver.replication import stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import Pairs, free_name
from lpreserver.replication.stamps import stamp_of
from lpreserver.replication.state import Remote, Source
from zfscore.model import Dataset, Version
from zfscore.names import dataset_of, is_within, leaf_of, parent_of


def plan_promotions(
    source: Source, remote: Remote, history: History, healthy: Pairs, sources: dict[str, str]
) -> list[str]:
    """`sources` has the source dataset of each replica that has one, kept aside or not."""
    promotions, involved = [], set[str]()
    for name, replica in healthy.items():
        origin = movable_origin(remote, replica)
        if not origin or origin.dataset not in sources or {origin.dataset, replica.name} & involved:
            continue
        # ZFS receives no increment into a dataset that is left without a snapshot of its own.
        parent = remote.tree[origin.dataset]
        if origin == parent.snapshots[-1] and not _is_aside(parent):
            continue
        is_related = history.family(sources[origin.dataset]) == history.family(name)
        if is_related and any(v.guid == origin.guid for v in history.own(source.tree[name])):
            promotions.append(replica.name)
            # A promotion changes both origins, so further ones wait for the next run.
            involved |= {origin.dataset, replica.name}
    return promotions


def _is_aside(replica: Dataset) -> bool:
    stamp = stamp_of(replica)
    return bool(stamp and stamp.role == "aside")


def movable_origin(remote: Remote, replica: Dataset) -> Version | None:
    """A clone's origin, unless a clash of snapshot names would make its promotion fail."""
    parent = remote.tree.get(dataset_of(replica.origin or ""))
    origin = parent.snapshot((replica.origin or "").partition("@")[2]) if parent else None
    if not (parent and origin):
        return None
    moving = {snapshot.label for snapshot in parent.snapshots if snapshot.txg <= origin.txg}
    return origin if moving.isdisjoint(s.label for s in replica.snapshots) else None


def plan_renames(source: Source, remote: Remote, anchors: Pairs) -> list[tuple[str, str]]:
    """Gives each replica or placeholder its source's name. Any prefix is a valid state."""
    return _Renames(source, remote, anchors).steps


class _Renames:
    def __init__(self, source: Source, remote: Remote, anchors: Pairs) -> None:
        self.steps: list[tuple[str, str]] = []
        self._remote = remote
        # Each dataset's name as it changes, by the name that it had at the start, and back.
        self._now = {name: name for name in remote.tree}
        self._was = dict(self._now)

        top, staging = source.scope.top, stamps.staging(remote.root)
        if top not in anchors:
            return
        if anchors[top].name == staging:
            if remote.root in self._was:
                self._rename(remote.root, free_name(f"{staging}/kept-aside", self._was))
            self._rename(staging, remote.root)

        settled = {top}
        for dataset in source.selected:
            parent = parent_of(dataset.name)
            if dataset.name in anchors and parent in settled:
                wanted = f"{self._now[anchors[parent].name]}/{leaf_of(dataset.name)}"
                if self._move(anchors[dataset.name].name, wanted):
                    settled.add(dataset.name)

    def _move(self, original: str, wanted: str) -> bool:
        if self._now[original] == wanted:
            return True
        if is_within(wanted, self._now[original]):
            return False
        if wanted in self._was:
            if not stamp_of(self._remote.tree[self._was[wanted]]):
                return False
            self._rename(wanted, free_name(f"{wanted}-old", self._was))
        self._rename(self._now[original], wanted)
        return True

    def _rename(self, old: str, new: str) -> None:
        self.steps.append((old, new))
        for name in [name for name in self._was if is_within(name, old)]:
            original = self._was.pop(name)
            self._now[original] = new + name.removeprefix(old)
            self._was[self._now[original]] = original
