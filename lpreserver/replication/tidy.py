"""Plans what follows the transfers: stamps, the target's retention, promotions and renames."""

from collections.abc import Collection
from typing import NamedTuple

from lpreserver.config.model import RemoteKeep
from lpreserver.replication import stamps
from lpreserver.replication.expiry import adopted_up_to, plan_expiry
from lpreserver.replication.history import History
from lpreserver.replication.layout import plan_promotions, plan_renames
from lpreserver.replication.pairing import Pairs, orphans, pair, placeholders, source_names
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.stamps import Stamp, stamp_of
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.steps import Plan
from zfscore.model import Dataset


class Tidy(NamedTuple):
    """Promotions and renames come last, since everything here goes by the present names."""

    properties: dict[str, dict[str, str]]
    expired: list[str]
    promotions: list[str]
    renames: list[tuple[str, str]]
    # The replicas whose source has gone since the last run.
    newly_gone: list[str]
    # The replica of the top dataset, or its placeholder.
    top: Dataset | None

    @property
    def is_drastic(self) -> bool:
        return bool(self.expired or self.promotions or self.renames)


def plan_tidy(
    source: Source, remote: Remote, stopped: Collection[str], keep: RemoteKeep | None, now: float
) -> Tidy:
    """Leaves the replicas of `stopped` datasets exactly as they are."""
    history = History(source.tree)
    pairs = pair(source, remote, history)
    healthy = _healthy(source, pairs, stopped)

    properties: dict[str, dict[str, str]] = {}
    for name, replica in healthy.items():
        stamp = Stamp(source.tree[name].guid, "live", stamps.takes_large_blocks(replica))
        if stamp != stamp_of(replica):
            properties[replica.name] = stamping(source.tree[name], replica, stamp)
        if replica.local.get(stamps.SOURCE_NAME) != name:
            properties.setdefault(replica.name, {})[stamps.SOURCE_NAME] = name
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
        plan_expiry(source, remote, history, pairs, healthy, keep, now),
        plan_promotions(source, remote, history, healthy, source_names(source, remote, pairs))
        if "promote" in remote.rights
        else [],
        plan_renames(source, remote, anchors) if "rename" in remote.rights else [],
        [replica.name for replica, _ in gone],
        top,
    )


def expired_on_request(
    source: Source, remote: Remote, keep: RemoteKeep | None, now: float
) -> list[str]:
    history = History(source.tree)
    pairs = pair(source, remote, history)
    unsettled = plan_replication(source, remote, Exceptions()).unsettled(())
    healthy = _healthy(source, pairs, unsettled)
    return plan_expiry(source, remote, history, pairs, healthy, keep, now, confirmed=True)


def _healthy(source: Source, pairs: Pairs, stopped: Collection[str]) -> Pairs:
    return {
        name: replica
        for name, replica in pairs.items()
        if source.scope.covers(name) and name not in stopped and replica.snapshots
    }


def stamping(dataset: Dataset, replica: Dataset, stamp: Stamp) -> dict[str, str]:
    return {
        stamps.STAMP: str(stamp),
        stamps.ADOPTED: str(adopted_up_to(dataset, replica)),
        stamps.CONTINUED: str(max((snapshot.txg for snapshot in dataset.snapshots), default=0)),
    }


def expected_after(remote: Remote, plan: Plan) -> Remote:
    """The target as it will be if every transfer succeeds, but for its new datasets' GUIDs."""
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
