"""Reading both sides of a replication from their pools."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from lpreserver.config.model import Route, Scope
from lpreserver.replication import stamps
from lpreserver.replication.state import FULL_RIGHTS, GUARDS, Remote, Source
from lpreserver.replication.targets.base import Listing, Target
from zfscore import delegation, holds, libzfs, lzc
from zfscore.errors import Problem
from zfscore.listing import list_tree, no_such_dataset, parse_tree, rows
from zfscore.names import dataset_of, is_dataset, is_snapshot, is_within
from zfscore.shell import options

_SOURCE_PROPERTIES = ["type", "origin", "encryptionroot", "compression", "creation"]
_TXG_DIGITS = 20


def machine_id() -> str:
    """Derived from /etc/machine-id, which machine-id(5) asks programs not to give away."""
    import hashlib

    path = Path("/etc/machine-id")
    secret = path.read_bytes().strip() if path.exists() else b""
    if not secret:
        raise Problem(
            "This machine has no id.",
            f"{path} is missing or empty, so its replicas could not be told from another's.",
            "Run: systemd-machine-id-setup",
        )
    return hashlib.sha256(b"lpreserver " + secret).hexdigest()[:16]


def observe_source(route: Route, scope: Scope) -> Source:
    tree = list_tree([scope.top], _SOURCE_PROPERTIES)
    if scope.top not in tree:
        raise no_such_dataset(scope.top)
    # A clone promoted elsewhere in the pool takes the shared history with it.
    added = tree
    while outside := {dataset_of(d.origin) for d in added.values() if d.origin} - tree.keys():
        added = list_tree(sorted(outside), _SOURCE_PROPERTIES, recursive=False)
        tree = tree | added

    tag = holds.tag_for(route.id)
    snapshots = (snapshot.name for dataset in tree.values() for snapshot in dataset.snapshots)
    held = frozenset(name for name in snapshots if tag in lzc.holds(name))
    return Source(route.id, stamps.Owner(machine_id(), scope.top), scope, tree, held)


def observe_remote(route: Route, target: Target) -> Remote:
    return _parse_remote(route, target.listing(route.root))


def confirm(route: Route, target: Target, expected: Remote, sent: Sequence[str]) -> Remote | None:
    """`expected`, if the target's pool has the `sent` snapshots under the GUIDs that it gives them.

    Only those are read. ZFS lists the snapshots of unmounted datasets several times slower than it
    finds them by name, and there may be thousands.
    """
    listing = target.listing(route.root, sent)
    fresh = _parse_remote(route, listing)
    found = {name: (guid, txg) for name, guid, txg in rows(listing.versions, 3)}
    tree, unconfirmed = dict(expected.tree), set(sent)
    for name in set(map(dataset_of, sent)):
        snapshots = list(tree[name].snapshots)
        for index, snapshot in enumerate(snapshots):
            guid, txg = found.get(snapshot.name, ("", ""))
            if guid == str(snapshot.guid) and txg.isdecimal() and len(txg) <= _TXG_DIGITS:
                snapshots[index] = snapshot._replace(txg=int(txg))
                unconfirmed.discard(snapshot.name)
        tree[name] = tree[name]._replace(snapshots=tuple(snapshots))
    for name in fresh.tree.keys() & tree.keys():
        tree[name] = fresh.tree[name]._replace(snapshots=tree[name].snapshots)
    return None if unconfirmed else expected._replace(container=fresh.container, tree=tree)


def _parse_remote(route: Route, listing: Listing) -> Remote:
    garbled = Problem(f"{route.host} sent a listing that makes no sense.")
    try:
        container = parse_tree(listing.container).get(route.remote)
        tree = parse_tree(listing.datasets, listing.versions)
    except (KeyError, ValueError):
        raise garbled from None
    for name, dataset in tree.items():
        inside = is_within(name, route.root) or is_within(name, stamps.staging(route.root))
        if not (
            inside and is_dataset(name) and all(is_snapshot(s.name) for s in dataset.snapshots)
        ):
            raise garbled
    if container is None or container.is_volume:
        guards = options("-o", GUARDS)
        raise Problem(
            f"There is no file system {route.remote} on {route.machine}.",
            "Its pool is not imported, or it was never created.",
            f"Import the pool, or as root on {route.machine} run:\n"
            + shlex.join(["zfs", "create", "-p", *guards, route.remote]),
        )

    rights = FULL_RIGHTS
    if listing.delegation:
        groups = listing.groups.split()
        rights = delegation.rights_below(route.remote, listing.delegation, listing.user, groups)
    partial = {
        name: libzfs.decode_resume_token(dataset.resume_token)
        for name, dataset in tree.items()
        if dataset.resume_token
    }
    return Remote(container, route.root, tree, rights, partial)
