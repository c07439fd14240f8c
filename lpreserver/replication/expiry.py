"""Which snapshots a target's retention has expired."""

from collections.abc import Collection

from lpreserver import retention
from lpreserver.config.model import RemoteKeep
from lpreserver.replication import stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import Pairs
from lpreserver.replication.state import Remote, Source
from zfscore.model import Dataset, Version


def plan_expiry(
    source: Source,
    remote: Remote,
    history: History,
    pairs: Pairs,
    healthy: Collection[str],
    keep: RemoteKeep | None,
    now: float,
    *,
    confirmed: bool = False,
) -> list[str]:
    """Only the replicas of `healthy` datasets lose any. If the admin is asked first, even the
    snapshots that a replica had before it was adopted follow the source's pruning.
    """
    if keep is None:
        return []
    followed = source.tree.values() if keep == "source" else ()
    on_source = {snapshot.guid for dataset in followed for snapshot in dataset.snapshots}

    def expired_in(name: str) -> list[Version]:
        replica = pairs[name]
        if name not in healthy:
            return []
        if keep != "source":
            return retention.expired(replica.snapshots, keep, now)
        floor = 0 if confirmed else adopted_up_to(source.tree[name], replica)
        ours = retention.scheduled(replica.snapshots)[:-1]
        return [s for s in ours if s.guid not in on_source and s.txg > floor]

    origins = {replica.origin for replica in remote.tree.values()}
    needed = {origin.guid for d in source.tree.values() if (origin := history.origin(d))}
    # A child with a busier schedule must not lose its part of a restore point of the whole tree.
    top, tree_wide = source.scope.top, set[str]()
    if top in pairs:
        tree_wide = {s.label for s in set(pairs[top].snapshots) - set(expired_in(top))}
    elif source.tree[top].snapshots:
        return []  # It is between replicas, so its restore points are not known.

    doomed = []
    for name, replica in pairs.items():
        present = {snapshot.guid for snapshot in replica.snapshots}
        base, _ = history.since(source.tree[name], present)
        if base is None:
            continue
        doomed += [
            snapshot.name
            for snapshot in expired_in(name)
            if snapshot.guid not in (base.guid, replica.snapshots[-1].guid)
            and snapshot.guid not in needed
            and snapshot.name not in origins
            and snapshot.label not in tree_wide
        ]
    return doomed


def adopted_up_to(dataset: Dataset, replica: Dataset) -> int:
    """The txg up to which a replica has snapshots that this source never had, and so never
    pruned: a source restored from one snapshot must not empty its own backup.
    """
    stamp = stamps.stamp_of(replica)
    if stamp and stamp.source_guid == dataset.guid:
        noted = replica.local.get(stamps.ADOPTED, "")
        return int(noted) if noted.isdecimal() else 0
    ours = {snapshot.guid for snapshot in dataset.snapshots}
    return max((s.txg for s in replica.snapshots if s.guid not in ours), default=0)
