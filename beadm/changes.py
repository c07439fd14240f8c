"""Files that one environment has changed since it parted from another, which lacks the changes."""

import filecmp
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from beadm import mounting
from beadm.model import Environment, System
from zfscore import libzfs, mounts, names
from zfscore.listing import rows
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, run

# What a system rewrites by itself, and nobody would miss.
_NOISE = re.compile(
    r"/(tmp|var/(tmp|cache|backups)|etc/zfs/(zpool|zfs-list)\.cache"
    r"|var/lib/(apt|beadm|dhcp|dhcpcd|logrotate|NetworkManager|plymouth|systemd|upower))(/.*)?"
    r"|/(etc|var)/\.updated|/etc/(adjtime|\.pwd\.lock|(passwd|g?shadow|group|sub[ug]id)-)"
    r"|.*/(__pycache__|<xattrdir>)/.*",
    re.DOTALL,
)


def lineage(dataset: str, origins: Mapping[str, str]) -> dict[str, str | None]:
    """The dataset and its ancestors, each with the snapshot at which the line leaves it."""
    line: dict[str, str | None] = {dataset: None}
    while origin := origins.get(dataset):
        dataset = names.dataset_of(origin)
        line[dataset] = origin
    return line


def partings(first: str, second: str, origins: Mapping[str, str]) -> list[str]:
    """The snapshots at which two datasets leave their nearest common ancestor."""
    theirs = lineage(second, origins)
    for ancestor, snapshot in lineage(first, origins).items():
        if ancestor in theirs:
            return list(filter(None, [snapshot, theirs[ancestor]]))
    return []


def changed_files(system: System, left: Environment, entered: Environment) -> list[str] | None:
    """Those in /etc come first. None if the two share no history."""
    origins = {d.name: d.origin for e in system.environments for d in e.datasets if d.origin}
    if not partings(left.dataset, entered.dataset, origins):
        return None
    with mounting.opened(system, left) as old, mounting.opened(system, entered) as new:
        paths: set[str] = set()
        for dataset in left.datasets:
            mountpoint = system.mountpoint(dataset)
            if dataset.properties.get("canmount") == "off" or not mountpoint.startswith("/"):
                continue
            if points := partings(dataset.name, entered.dataset + left.suffix(dataset), origins):
                changed = _diff(min(points, key=_txg), dataset.name)
                paths.update(mountpoint.rstrip("/") + path for path in changed)
            else:
                paths.add(mountpoint + "/")
        wanted = [
            p for p in paths if not _NOISE.fullmatch(p) and _differs(old / p[1:], new / p[1:])
        ]
    return sorted(wanted, key=lambda path: (not path.startswith("/etc/"), path))


def _txg(snapshot: str) -> int:
    return int(libzfs.get_properties(snapshot, ["createtxg"])["createtxg"])


def _diff(snapshot: str, dataset: str) -> Iterator[str]:
    with ExitStack() as stack:
        # zfs wants the snapshot's dataset mounted too.
        if names.dataset_of(snapshot) != dataset:
            folder = stack.enter_context(scratch_folder())
            stack.enter_context(mounts.mounted(names.dataset_of(snapshot), folder, "zfs"))
        prefix = next(mount.path for mount in mounts.read_mounts() if mount.source == dataset)
        output = run(LOCAL, "zfs", "diff", "-FH", snapshot, dataset)
    for change, kind, escaped in rows(output, 3):
        # A folder counts as changed whenever a file in it comes or goes.
        for path in escaped.split("\t") if kind != "/" or change == "R" else ():
            raw = re.sub(rb"\\([0-7]{4})", lambda m: bytes([int(m[1], 8)]), path.encode())
            yield "/" + os.fsdecode(raw).removeprefix(prefix).lstrip("/")


def _differs(old: Path, new: Path) -> bool:
    if not (os.path.lexists(old) and os.path.lexists(new)):
        return os.path.lexists(old) or os.path.lexists(new)
    if old.is_symlink() or new.is_symlink():
        return not (old.is_symlink() and new.is_symlink() and old.readlink() == new.readlink())
    rights = [(s.st_mode, s.st_uid, s.st_gid) for s in (old.stat(), new.stat())]
    return rights[0] != rights[1] or not filecmp.cmp(old, new, shallow=False)


def summary(paths: list[str], most: int) -> list[str]:
    shown = [path[:200] for path in paths[:most]]
    return shown + [f"and {len(paths) - most} more"] * (len(paths) > most)
