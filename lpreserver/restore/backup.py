"""A replica as a restore sees it: its datasets, its snapshots, and its records."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lpreserver.replication import record, stamps
from lpreserver.replication.targets.commands import CommandTarget
from zfscore import delegation, names
from zfscore.errors import Problem
from zfscore.listing import datasets_command, listed, parse_tree, rows
from zfscore.model import Tree, Version
from zfscore.shell import run

_OF_DATASETS = ["type", "origin", "encryptionroot", "keystatus", record.HEADER]
_OF_SNAPSHOTS = f"name,guid,createtxg,creation,written,referenced,{record.HEADER}"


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


def find_backups(target: CommandTarget) -> list[str]:
    command = ["zfs", "get", "-H", "-t", "filesystem,volume", "-s", "local,received", "-o", "name"]
    found = run(target.shell, *command, stamps.OWNER).splitlines()
    return sorted({name.removesuffix(stamps.staging("")) for name in found})


def read_backup(target: CommandTarget, root: str) -> Backup | None:
    tops, container = [root, stamps.staging(root)], names.parent_of(root) or root
    commands = [
        datasets_command(tops, [*_OF_DATASETS, stamps.OWNER, stamps.STAMP, stamps.SOURCE_NAME]),
        ["zfs", "list", "-Hpr", "-t", "snapshot", "-o", _OF_SNAPSHOTS, *tops],
        datasets_command([container], [], recursive=False),
        ["zfs", "allow", root],
    ]
    outcomes = target.shell.run_all(commands)
    datasets, listing, above = map(listed, commands[:3], outcomes)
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
    rights = delegation.rights_below(root, outcomes[3].output, target.user, target.groups.split())
    if not target.is_root and "send" not in rights:
        raise Problem(
            f"{target.user} may not read {root}.",
            try_next=f"As root on the backup server: zfs allow -u {target.user} send {container}",
        )
    return backup


def read_description(target: CommandTarget, carrier: str) -> Description | None:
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
