"""Destroying whole datasets on a target. Only an admin's confirmed command leads here."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from lpreserver.replication.history import History
from lpreserver.replication.layout import movable_origin
from lpreserver.replication.pairing import orphans, pair
from lpreserver.replication.stamps import stamp_of
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.targets.base import Target
from zfscore.errors import Problem
from zfscore.model import Dataset, Version
from zfscore.names import dataset_of, parent_of


class Removal(NamedTuple):
    # Children before their parents, clones before their origins.
    order: list[Dataset]
    # The datasets that stay because another is their child or their clone.
    blocked: list[str]


def leftovers(source: Source, remote: Remote, gone: bool, kept_aside: bool) -> set[str]:
    pairs = pair(source, remote, History(source.tree))
    # Until its next snapshot, a dataset whose history is all in a leftover has no other replica.
    waiting = {s.guid for d in source.selected if d.name not in pairs for s in d.snapshots[-1:]}
    return {
        replica.name
        for replica in orphans(source, remote, pairs)
        if (stamp := stamp_of(replica))
        and (kept_aside if stamp.role == "aside" else gone)
        and waiting.isdisjoint(snapshot.guid for snapshot in replica.snapshots)
    }


def plan_succession(remote: Remote, doomed: Collection[str]) -> tuple[list[str], Remote]:
    """The clones to promote so that `doomed` datasets can go, and the target after that."""
    youngest: dict[str, tuple[Version, Dataset]] = {}
    removable = set(doomed) - {parent_of(name) for name in remote.tree if name not in doomed}
    for clone in remote.tree.values() if "promote" in remote.rights else ():
        origin = movable_origin(remote, clone)
        if origin and clone.name not in doomed and origin.dataset in removable:
            youngest[origin.dataset] = max(
                youngest.get(origin.dataset, (origin, clone)),
                (origin, clone),
                key=lambda e: e[0].txg,
            )

    tree = dict(remote.tree)
    for name, (origin, heir) in youngest.items():
        old = tree[name]
        moved = {s.name for s in old.snapshots if s.txg <= origin.txg}
        for other in list(tree.values()):
            if other.origin in moved:
                new_origin = old.origin if other.name == heir.name else f"{heir.name}@"
                tree[other.name] = _with_origin(other, new_origin)
        later = tuple(s for s in old.snapshots if s.name not in moved)
        tree[name] = _with_origin(old, f"{heir.name}@")._replace(snapshots=later)
    return [heir.name for _, heir in youngest.values()], remote._replace(tree=tree)


def _with_origin(dataset: Dataset, origin: str | None) -> Dataset:
    return dataset._replace(properties={**dataset.properties, "origin": origin or ""})


def plan_removal(remote: Remote, doomed: Collection[str]) -> Removal:
    def supports(dataset: Dataset) -> list[str]:
        return [parent_of(dataset.name), dataset_of(dataset.origin or "")]

    dependents = Counter(name for dataset in remote.tree.values() for name in supports(dataset))
    order = [remote.tree[name] for name in sorted(doomed) if not dependents[name]]
    for dataset in order:
        for name in supports(dataset):
            dependents[name] -= 1
            if name in doomed and not dependents[name]:
                order.append(remote.tree[name])
    return Removal(order, sorted(set(doomed) - {dataset.name for dataset in order}))


def remove(target: Target, dataset: Dataset) -> None:
    if dataset.resume_token:
        target.abort_receive(dataset.name)
        if not dataset.snapshots:
            return  # An unfinished first copy goes with its receive.
    for name, why in target.destroy_snapshots([s.name for s in dataset.snapshots]).items():
        raise Problem(f"{dataset.name} was not removed.", f"{name} stays: {why}.")
    target.destroy(dataset.name)
