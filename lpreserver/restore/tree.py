"""Fetching a dataset or a tree from a target into a new dataset on a running machine."""

import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from beadm.records import SUITE_PREFIXES
from lpreserver.replication.report import Watcher
from lpreserver.restore import settle
from lpreserver.restore.backup import Backup, Entry, read_backup, read_description
from lpreserver.restore.fetch import Link, fetch, survey
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.moments import Moment
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import Archive, State
from zfscore import libzfs, lzc, names
from zfscore.errors import Problem
from zfscore.listing import list_tree, no_such_dataset
from zfscore.locks import locked
from zfscore.shell import LOCAL, attempt, run
from zfscore.terminal import size_text

# On the new dataset until it is whole: the GUID of the snapshot that it is being restored to.
UNFINISHED = "lpreserver:restoring"
# The original may still be there, and a copy must not take its place or its space.
_NOT_COPIED = ("mountpoint", "canmount", "sharenfs", "sharesmb", "reservation", "refreservation")


def open_archive(link: Link, root: str, top: str | None = None) -> Archive:
    backup = read_backup(link.target, root)
    if not backup:
        raise Problem(f"There is no replica {root} on the target.")
    return archive_of(link, backup, top)


def archive_of(link: Link, backup: Backup, top: str | None = None) -> Archive:
    return Archive(backup, cache(lambda carrier: read_description(link.target, carrier)), top)


def _unfinished_point(destination: str) -> str | None:
    found = list_tree([destination], [UNFINISHED], recursive=False, history=False)
    return found[destination].local.get(UNFINISHED) if found else None


def resumed_state(archive: Archive, destination: str, moment: Moment | None) -> State | None:
    """The state that a restore was fetching when it was cut, although newer ones have come."""
    guid = None if moment else _unfinished_point(destination)
    return archive.carried_on(int(guid)) if guid and guid.isdecimal() else None


def as_copy(archive: Archive, state: State, destination: str) -> Restoration:
    if lzc.exists(destination):
        if _unfinished_point(destination) != str(state.guid):
            raise Problem(f"{destination} already exists.", try_next="Name a new dataset.")
    elif not lzc.exists(names.parent_of(destination) or destination):
        raise no_such_dataset(names.parent_of(destination) or destination)
    adapt = partial(_for_copy, state.top, str(state.guid))
    return Restoration(archive.backup, state, destination, adapt)


def _for_copy(top: str, point: str, entry: Entry) -> Mapping[str, str]:
    kept = {
        key: value
        for key, value in entry.properties.items()
        if key not in _NOT_COPIED and not key.startswith(SUITE_PREFIXES)
    }
    return kept | ({UNFINISHED: point} if entry.name == top else {})


def check_room(job: Restoration) -> int:
    """Returns the bytes that are still to be fetched."""
    size, parent = survey(job)[0].size, names.parent_of(job.destination)
    if size > (free := int(libzfs.get_properties(parent, ["available"])["available"])):
        raise Problem(f"{parent} has {size_text(free)} free, and this needs {size_text(size)}.")
    return size


def restore_copy(
    job: Restoration, link: Link, watcher: Watcher, *, is_quiet: bool
) -> list[Problem]:
    """Returns warnings."""
    keyring = Keyring(known_keys(job.state))
    with locked(f"restore-{job.destination}", f"A restore to {job.destination}"):
        places = fetch(job, link, watcher, is_quiet=is_quiet).places
        warnings = settle.settle(job, places, keyring) + settle.rejoin(job, keyring)
        run(LOCAL, "zfs", "inherit", UNFINISHED, job.destination)
    return warnings


def known_keys(state: State, root: str = "") -> list[str]:
    """What the key files that the source used hold, if they are in the system at `root`."""
    locations = {entry.properties.get("keylocation", "") for entry in state.description.entries}
    paths = [
        Path(root + place.removeprefix("file://"))
        for place in locations
        if place.startswith("file:///")
    ]
    return [
        os.fsdecode(path.read_bytes())
        for path in paths
        if path.is_file() and path.stat().st_size < 1024
    ]


def mount_copy(destination: str) -> list[Problem]:
    tree = list_tree([destination], ["type", "mountpoint", "canmount"], history=False)
    for name, dataset in tree.items():
        if is_locked(name):
            remedy = f"zfs load-key -r {destination}; zfs mount -a"
            return [
                Problem(f"{name} is encrypted, and locked.", try_next=f"Open it with: {remedy}")
            ]
        place = dataset.properties.get("mountpoint", "")
        if place.startswith("/") and dataset.properties["canmount"] == "on":
            # A folder of that name with files in it would be hidden.
            if Path(place).is_dir() and any(Path(place).iterdir()):
                return [Problem(f"{name} is not mounted, as {place} holds files.")]
            if (outcome := attempt(["zfs", "mount", name])).status:
                return [Problem(f"{name} is not mounted.", outcome.errors)]
    return []
