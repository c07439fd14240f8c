"""Destroying whole datasets on a target. Only an admin's confirmed command leads here."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from lpreserver.replication.history import History
from lpreserver.replication.pairing import orphans, pair
from lpreserver.replication.stamps import stamp_of
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.targets.base import Target
from zfscore.errors import Problem
from zfscore.model import Dataset
from zfscore.names import dataset_of, parent_of


class Removal(NamedTuple):
    # Children before their parents, clones before their origins.
    order: list[Dataset]
    # The datasets that stay because another is their child or their clone.
    blocked: list[str]


def leftovers(source: Source, remote: Remote, gone: bool, kept_aside: bool) -> set[str]:
    unpaired = orphans(source, remote, pair(source, remote, History(source.tree)))
    return {
        replica.name
        for replica in unpaired
        if (stamp := stamp_of(replica)) and (kept_aside if stamp.role == "aside" else gone)
    }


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
