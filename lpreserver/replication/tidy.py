"""Plans what follows the transfers: stamps, the target's retention, promotions and renames."""

from collections.abc import Collection
from typing import NamedTuple

from lpreserver import retention
from lpreserver.config.model import RemoteKeep
from lpreserver.replication import stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import Pairs, free_name, orphans, pair, placeholders
from lpreserver.replication.stamps import Stamp, stamp_of
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.steps import Plan
from zfscore.model import Dataset, Version
from zfscore.names import dataset_of, is_within, leaf_of, parent_of


class Tidy(NamedTuple):
    """To be applied in this order."""

    properties: dict[str, dict[str, str]]
    expired: list[str]
    promotions: list[str]
    renames: list[tuple[str, str]]
    # The replicas whose source has gone since the last run.
    newly_gone: list[str]
    # The replica of the top dataset, or its placeholder.
    top: Dataset | None


def plan_tidy(
    source: Source, remote: Remote, stopped: Collection[str], keep: RemoteKeep | None, now: float
) -> Tidy:
    """Leaves the replicas of `stopped` datasets exactly as they are."""
    history = History(source.tree)
    pairs = pair(source, remote, history)
    healthy = {
        name: replica
        for name, replica in pairs.items()
        if source.scope.covers(name) and name not in stopped and replica.snapshots
    }

    properties: dict[str, dict[str, str]] = {}
    for name, replica in healthy.items():
        old = stamp_of(replica)
        stamp = Stamp(source.tree[name].guid, "live", bool(old and old.large_blocks))
        if stamp != old:
            properties[replica.name] = {stamps.STAMP: str(stamp)}
    gone = [
        (r, s) for r in orphans(source, remote, pairs) if (s := stamp_of(r)) and s.role == "live"
    ]
    for replica, stamp in gone:
        properties[replica.name] = {stamps.STAMP: str(stamp._replace(role="gone"))}

    stand_ins = placeholders(remote)
    anchors = {d.name: stand_ins[d.guid] for d in source.selected if d.guid in stand_ins}
    anchors |= {name: replica for name, replica in pairs.items() if source.scope.covers(name)}
    top = anchors.get(source.scope.top)
    root = remote.tree.get(remote.root)
    if top and root and stamps.owner_in(root) != source.owner:
        properties.setdefault(root.name, {})[stamps.OWNER] = str(source.owner)

    return Tidy(
        properties,
        _expired(source, remote, history, healthy, keep, now) if keep else [],
        _promotions(source, remote, history, healthy) if "promote" in remote.rights else [],
        _Renames(source, remote, anchors).steps if "rename" in remote.rights else [],
        [replica.name for replica, _ in gone],
        top,
    )


def _expired(
    source: Source, remote: Remote, history: History, healthy: Pairs, keep: RemoteKeep, now: float
) -> list[str]:
    def expired_in(name: str) -> list[Version]:
        replica = healthy[name]
        if keep != "source":
            return retention.expired(replica.snapshots, keep, now)
        return [s for s in retention.scheduled(replica.snapshots)[:-1] if s.guid not in on_source]

    on_source = {s.guid for dataset in source.tree.values() for s in dataset.snapshots}
    origins = {replica.origin for replica in remote.tree.values()}
    needed = {origin.guid for d in source.tree.values() if (origin := history.origin(d))}
    # A child with a busier schedule must not lose its part of a restore point of the whole tree.
    top, tree_wide = source.scope.top, set[str]()
    if top in healthy:
        tree_wide = {s.label for s in set(healthy[top].snapshots) - set(expired_in(top))}

    doomed = []
    for name, replica in healthy.items():
        present = {snapshot.guid for snapshot in replica.snapshots}
        lineage = history.lineage(source.tree[name])
        base = next((version.guid for version in lineage if version.guid in present), None)
        doomed += [
            snapshot.name
            for snapshot in (expired_in(name) if base else [])
            if snapshot.guid not in (base, replica.snapshots[-1].guid)
            and snapshot.guid not in needed
            and snapshot.name not in origins
            and snapshot.label not in tree_wide
        ]
    return doomed


def _promotions(source: Source, remote: Remote, history: History, healthy: Pairs) -> list[str]:
    promotions, involved = [], set[str]()
    for name, replica in healthy.items():
        parent = remote.tree.get(dataset_of(replica.origin or ""))
        origin = parent and parent.snapshot((replica.origin or "").partition("@")[2])
        if not (parent and origin) or {parent.name, replica.name} & involved:
            continue
        # Two source datasets can both have a snapshot, if one is a copy of the other.
        owners = [n for n in (name, _source_of(parent, healthy)) if n]
        owning = [
            n for n in owners if any(v.guid == origin.guid for v in history.own(source.tree[n]))
        ]
        moving = {s.label for s in parent.snapshots if s.txg <= origin.txg}
        if owning == [name] and moving.isdisjoint(s.label for s in replica.snapshots):
            promotions.append(replica.name)
            # A promotion changes both origins, so further ones wait for the next run.
            involved |= {parent.name, replica.name}
    return promotions


def _source_of(replica: Dataset, pairs: Pairs) -> str | None:
    return next((name for name, paired in pairs.items() if paired is replica), None)


class _Renames:
    """The renames that give each replica its source's name. Any prefix of them is a valid state."""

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


def expected_after(remote: Remote, plan: Plan) -> Remote:
    """The target as it will be if every transfer succeeds, for a dry run to plan on."""
    tree = {n: d for n, d in remote.tree.items() if d.snapshots or n not in plan.stale}
    last_txg = max((s.txg for dataset in tree.values() for s in dataset.snapshots), default=0)
    for transfer in plan.transfers:
        origin = {"origin": transfer.origin} if transfer.origin else {}
        new = Dataset(transfer.replica, 0, properties=origin, local=transfer.properties)
        replica = tree.get(transfer.replica, new)
        arrivals = tuple(
            step.snapshot._replace(dataset=replica.name, txg=last_txg + number)
            for number, step in enumerate(transfer.steps, 1)
        )
        tree[replica.name] = replica._replace(snapshots=replica.snapshots + arrivals)
    return remote._replace(tree=dict(sorted(tree.items())), partial={})
