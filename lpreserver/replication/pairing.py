"""Which dataset on the target is the replica of which source dataset."""

from collections.abc import Container
from itertools import chain, count

from lpreserver.replication.history import History
from lpreserver.replication.stamps import stamp_of
from lpreserver.replication.state import Remote, Source
from zfscore.model import Dataset
from zfscore.names import is_within

# Replicas by the name of their source dataset.
Pairs = dict[str, Dataset]


def mirrored_name(source: Source, remote: Remote, dataset: str) -> str:
    return remote.root + dataset.removeprefix(source.scope.top)


def pair(source: Source, remote: Remote, history: History) -> Pairs:
    """Pairs by stamp, which follows renames and promotions; failing that, by shared snapshots."""
    inside = {d.guid: d for d in source.tree.values() if is_within(d.name, source.scope.top)}
    pairs: Pairs = {}
    unclaimed: dict[str, Dataset] = {}
    for replica in remote.tree.values():
        stamp = stamp_of(replica)
        if stamp and stamp.role in ("aside", "placeholder"):
            continue
        if stamp and stamp.source_guid in inside:
            pairs.setdefault(inside[stamp.source_guid].name, replica)
        else:
            unclaimed[replica.name] = replica

    # What is left was made by another tool, or its source was restored and has a new GUID.
    def known_guids(replica: Dataset) -> list[int]:
        partial = remote.partial.get(replica.name)
        return [s.guid for s in replica.snapshots] or ([partial.to_guid] if partial else [])

    def suits(dataset: Dataset, replica: Dataset) -> bool:
        return not replica.snapshots or is_raw(remote, replica) == dataset.is_encrypted

    for dataset in inside.values():
        namesake = unclaimed.get(mirrored_name(source, remote, dataset.name))
        if namesake and dataset.name not in pairs and suits(dataset, namesake):
            known = set(known_guids(namesake))
            if any(version.guid in known for version in history.lineage(dataset)):
                pairs[dataset.name] = unclaimed.pop(namesake.name)

    by_newest = {guids[-1]: r for r in unclaimed.values() if (guids := known_guids(r))}
    for dataset in inside.values():
        if by_newest and dataset.name not in pairs:
            continued = (v.guid for v in reversed(history.own(dataset)) if v.guid in by_newest)
            if (guid := next(continued, None)) and suits(dataset, by_newest[guid]):
                pairs[dataset.name] = by_newest.pop(guid)
    return pairs


def is_raw(remote: Remote, replica: Dataset) -> bool:
    """Whether a replica has a key of its own, rather than none or the target's."""
    inherited = remote.container.properties.get("encryptionroot")
    return replica.is_encrypted and replica.properties["encryptionroot"] != inherited


def source_names(source: Source, remote: Remote, pairs: Pairs) -> dict[str, str]:
    """The source dataset of each replica, also of one that was kept aside after diverging."""
    by_guid = {dataset.guid: dataset for dataset in source.tree.values()}
    aside = {
        replica.name: dataset.name
        for replica in remote.tree.values()
        if (stamp := stamp_of(replica))
        and stamp.role == "aside"
        and (dataset := by_guid.get(stamp.source_guid))
    }
    return aside | {replica.name: name for name, replica in pairs.items()}


def placeholders(remote: Remote) -> dict[int, Dataset]:
    """The empty datasets that stand in for a source dataset, by its GUID."""
    stamped = ((stamp_of(dataset), dataset) for dataset in remote.tree.values())
    return {s.source_guid: d for s, d in stamped if s and s.role == "placeholder"}


def orphans(source: Source, remote: Remote, pairs: Pairs) -> list[Dataset]:
    """What this route made on the target, and no source dataset has any more."""
    paired = {replica.name for replica in pairs.values()}
    root = stamp_of(remote.tree[remote.root]) if remote.root in remote.tree else None
    top = source.tree[source.scope.top]
    if root and root.role != "aside" and root.source_guid != top.guid and top.name not in pairs:
        return []  # The whole source is new, so this may be the only copy of the old one.
    waiting = {d.guid for d in source.tree.values() if d.name not in pairs}
    return [
        replica
        for replica in remote.tree.values()
        if (stamp := stamp_of(replica))
        and replica.name not in paired
        and not (stamp.role == "placeholder" and stamp.source_guid in waiting)
    ]


def free_name(wanted: str, taken: Container[str]) -> str:
    numbered = (f"{wanted}-{number}" for number in count(2))
    return next(name for name in chain([wanted], numbered) if name not in taken)
