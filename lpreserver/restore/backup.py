"""A replica as a restore sees it: its datasets, its snapshots, and its records."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lpreserver.replication import record, stamps
from lpreserver.replication.targets.base import Target
from zfscore import names
from zfscore.errors import Problem
from zfscore.listing import parse_tree, rows
from zfscore.model import Tree, Version


class Snapshot(NamedTuple):
    version: Version
    created: int
    # What it takes up beyond the snapshot before it, and on its own.
    written: int
    referenced: int
    has_record: bool = False

    @property
    def label(self) -> str:
        return self.version.label


class Entry(NamedTuple):
    """A source dataset, as a record has it. The first records lacked the last four."""

    guid: int
    name: str
    type: str
    origin: str | None
    encryptionroot: str | None
    properties: Mapping[str, str]
    created: int | None = None
    newest: int | None = None
    unwanted: bool = False
    origin_properties: Mapping[str, str] = {}


class Description(NamedTuple):
    """A restore record."""

    hostname: str
    top: str
    excluded: list[str]
    pool: Mapping[str, Any]
    entries: list[Entry]


class Backup(NamedTuple):
    root: str
    # The GUID of the dataset that it lies in.
    container_guid: int
    tree: Tree
    snapshots: Mapping[str, Snapshot]

    @property
    def is_replica(self) -> bool:
        return stamps.OWNER in self.tree[self.root].local

    @property
    def recorded(self) -> list[Snapshot]:
        """The snapshots that carry a record, oldest first."""
        carriers = [snapshot for snapshot in self.snapshots.values() if snapshot.has_record]
        return sorted(carriers, key=lambda snapshot: (snapshot.created, snapshot.version.txg))


def read_backup(target: Target, root: str) -> Backup | None:
    container = names.parent_of(root) or root
    above, datasets, listing, barred = target.inventory(root)
    try:
        table = list(rows(listing, 7))
        tree = parse_tree(datasets, "".join("\t".join(row[:3]) + "\n" for row in table))
        if root not in tree:
            return None
        # A placeholder on top carries the record itself, and all below inherit it.
        is_on_snapshots = record.HEADER not in tree[root].local
        versions = {version.name: version for d in tree.values() for version in d.snapshots}
        snapshots = {
            name: Snapshot(
                versions[name], int(at), int(own), int(whole), is_on_snapshots and header != "-"
            )
            for name, _, _, at, own, whole, header in table
            if name in versions
        }
        backup = Backup(root, parse_tree(above)[container].guid, tree, snapshots)
    except (KeyError, ValueError):
        raise Problem(f"The listing of {root} makes no sense.") from None
    if barred:
        raise Problem(
            f"{barred} may not read {root}.",
            try_next=f"As root on the backup server: zfs allow -u {barred} send {container}",
        )
    return backup


def read_description(target: Target, carrier: str) -> Description | None:
    fields = record.fetch(target, carrier)
    try:
        return _description(fields) if fields else None
    except (KeyError, TypeError, ValueError, AttributeError):
        return None


def _description(fields: record.Record) -> Description:
    entries = [
        Entry(int(guid), **{key: value for key, value in entry.items() if key in Entry._fields})
        for guid, entry in fields["datasets"].items()
    ]
    top = fields["dataset"]
    if not all(names.is_dataset(entry.name) for entry in entries) or not names.is_dataset(top):
        raise ValueError
    inside = [entry for entry in entries if names.is_within(entry.name, top)]
    inside.sort(key=lambda entry: entry.name.split("/"))
    return Description(fields["hostname"], top, fields["excluded"], dict(fields["pool"]), inside)
