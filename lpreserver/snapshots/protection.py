"""What keeps a snapshot from being destroyed."""

from collections.abc import Sequence

from zfscore import holds, lzc
from zfscore.listing import origins_in
from zfscore.model import Version
from zfscore.names import pool_of


def protected(snapshots: Sequence[Version]) -> dict[str, str]:
    """Why each of the held or cloned ones among `snapshots` must stay."""
    pools = sorted({pool_of(snapshot.dataset) for snapshot in snapshots})
    clones = {origin: clone for pool in pools for clone, origin in origins_in(pool).items()}
    reasons = {}
    for snapshot in snapshots:
        tags = lzc.holds(snapshot.name)
        if snapshot.name in clones:
            reasons[snapshot.name] = f"{clones[snapshot.name]} is a clone of it"
        elif tags and all(map(holds.is_ours, tags)):
            reasons[snapshot.name] = f"an unfinished replication holds it ({', '.join(tags)})"
        elif tags:
            reasons[snapshot.name] = f"it is held ({', '.join(tags)})"
    return reasons
