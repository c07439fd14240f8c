"""Makes sure that two sources never share a replica."""

from lpreserver.config.model import Route
from lpreserver.replication import stamps
from lpreserver.replication.stamps import Owner
from lpreserver.replication.state import Remote, Source
from zfscore.errors import Problem
from zfscore.names import leaf_of

OTHER_NAME = "Give this replica a name of its own: lpreserver replicate add --name NAME ..."


def claim_key(remote: Remote) -> str:
    return stamps.claim_key(leaf_of(remote.root))


def owner_of(remote: Remote) -> Owner | None:
    root = remote.tree.get(remote.root) or remote.tree.get(stamps.staging(remote.root))
    return (root and stamps.owner_in(root)) or stamps.owner_in(remote.container, claim_key(remote))


def check_place(route: Route, source: Source, remote: Remote) -> None:
    """Raises unless the route's place on the target is free or this source's."""
    check_no_loop(route, source, remote)
    owner = owner_of(remote)
    if owner is None or owner == source.owner:
        return
    if owner.machine == source.owner.machine:
        root = remote.tree.get(remote.root)
        stamp = stamps.stamp_of(root) if root else None
        if stamp and stamp.source_guid == source.tree[source.scope.top].guid:
            return  # The top dataset has been renamed.
        top = source.tree[source.scope.top]
        ours = {version.guid for version in (*top.snapshots, *top.bookmarks)}
        if any(s.guid in ours for replica in remote.tree.values() for s in replica.snapshots):
            return  # It has been restored under another name.
    whose = "this machine" if owner.machine == source.owner.machine else "another machine"
    raise Problem(
        f"{route.destination} belongs to {owner.dataset} on {whose}.",
        "Two sources never share a replica.",
        f"{OTHER_NAME}\nIf this source replaces that one, add --take-over instead.",
    )


def check_no_loop(route: Route, source: Source, remote: Remote) -> None:
    # By GUID, since an SSH target may be this machine under another name.
    for dataset in source.selected:
        if (dataset.guid, dataset.name) == (remote.container.guid, remote.container.name):
            raise Problem(
                f"{route.remote} lies inside {route.dataset}.",
                "Each run would replicate the replica.",
                "Choose a target on another pool.",
            )
