"""Fetching a dataset or a tree from a target into a new dataset on a running machine."""

import os
import shlex
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

from beadm.records import SUITE_PREFIXES
from lpreserver.config.model import SCRATCH
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.link import Link
from lpreserver.restore import settle
from lpreserver.restore.backup import Entry, read_backup, read_description
from lpreserver.restore.fetch import fetch, survey
from lpreserver.restore.keys import Keyring
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import Archive, Reader, State
from zfscore import libzfs, lzc, names
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.locks import locked
from zfscore.shell import LOCAL, attempt, run
from zfscore.terminal import size_text

# On the new dataset until it is whole: the GUID of the snapshot that it is being restored to.
UNFINISHED = "lpreserver:restoring"
# The original may still be there, and a copy must not take its place or its space.
_NOT_COPIED = ("mountpoint", "sharenfs", "sharesmb", "reservation", "refreservation")


def open_archive(
    link: Link, root: str, top: str | None = None, *, with_children: bool = True
) -> Archive:
    backup = read_backup(link.target, root)
    if not backup:
        raise Problem(f"There is no replica {root} on the target.")
    return Archive(backup, reader(link), top, with_children=with_children)


def reader(link: Link) -> Reader:
    return cache(lambda carrier: read_description(link.target, carrier))


def _work_place(destination: str) -> str:
    """Under this name no schedule takes a snapshot of it, which would end its increments."""
    if lzc.exists(destination):
        return destination
    return f"{names.parent_of(destination)}/{SCRATCH}-{names.leaf_of(destination)}"


def unfinished_point(destination: str) -> int | None:
    """The GUID of the state that a restore was fetching when it was cut."""
    found = list_tree([_work_place(destination)], [UNFINISHED], recursive=False, history=False)
    guids = (dataset.local.get(UNFINISHED, "") for dataset in found.values())
    return next((int(guid) for guid in guids if guid.isdecimal()), None)


def as_copy(archive: Archive, state: State, destination: str) -> Restoration:
    if not lzc.exists(parent := names.parent_of(destination) or destination):
        remedy = f"Create it with: zfs create -p {shlex.quote(parent)}"
        raise Problem(f"{parent} does not exist.", try_next=remedy)
    place = _work_place(destination)
    if lzc.exists(place) and unfinished_point(destination) != state.guid:
        if place == destination:
            raise Problem(f"{destination} already exists.", try_next="Name a new dataset.")
        remedy = f"To give that up: zfs destroy -r {shlex.quote(place)}"
        raise Problem(f"A restore of another state to {destination} was cut.", try_next=remedy)
    return Restoration(archive.backup, state, place, partial(_for_copy, state.top, str(state.guid)))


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
    job: Restoration, destination: str, link: Link, watcher: Watcher, *, is_quiet: bool
) -> list[Problem]:
    """Returns warnings."""
    keyring = Keyring(known_keys(job.state))
    with locked(f"restore-{destination}", f"A restore to {destination}"):
        places = fetch(job, link, watcher, is_quiet=is_quiet).places
        warnings = settle.settle(job, places, keyring)
        if job.destination != destination:
            lzc.rename(job.destination, destination)
        warnings += settle.rejoin(job._replace(destination=destination), keyring)
        warnings += _mount(destination)
        run(LOCAL, "zfs", "inherit", UNFINISHED, destination)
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


def _mount(destination: str) -> Iterator[Problem]:
    tree = list_tree(
        [destination], ["mountpoint", "canmount", "mounted", "keystatus"], history=False
    )
    for name, dataset in tree.items():
        place, canmount, mounted = map(
            dataset.properties.get, ("mountpoint", "canmount", "mounted")
        )
        if not place or not place.startswith("/") or canmount == "off" or mounted == "yes":
            continue
        if os.path.ismount(place) or (Path(place).is_dir() and any(Path(place).iterdir())):
            libzfs.set_properties(name, {"canmount": "noauto"})
            yield Problem(f"{name} has canmount=noauto, or it would hide the files in {place}.")
        elif not dataset.is_locked and (outcome := attempt(["zfs", "mount", name])).status:
            yield Problem(f"{name} is not mounted.", outcome.errors)
    if any(dataset.is_locked for dataset in tree.values()):
        remedy = f"Open it with: zfs load-key -r {shlex.quote(destination)}; zfs mount -a"
        yield Problem(f"{destination} is encrypted, and locked.", try_next=remedy)
