"""Copying a path out of a snapshot."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from lpreserver.files.copying import is_folder, put_copy
from lpreserver.files.shelf import Place, Shelf, Stored
from lpreserver.restore.moments import Moment
from zfscore import names
from zfscore.errors import Problem
from zfscore.listing import list_tree

ELSEWHERE = "If it was in a dataset that is gone, fetch that with: lpreserver replicate restore"


class Brought(NamedTuple):
    source: Stored
    destination: Path
    # The datasets below the path that are not mounted, or have no snapshot of that name.
    left_out: list[str]
    is_empty_folder: bool


def destination_for(path: Path, to: str | None, *, overwrite: bool) -> Path:
    """As with cp, a folder that exists gets the copy inside it."""
    destination = Path(os.path.abspath(to or path))
    if to and to.endswith("/") and not destination.is_dir():
        raise Problem(f"There is no folder {destination}.")
    if to and destination.is_dir() and destination.resolve() != path:
        destination = destination.resolve() / path.name
    if os.path.lexists(destination) and not overwrite:
        raise Problem(
            f"{destination} exists, and was left as it is.",
            try_next="Put the copy elsewhere with --to DEST, or add --overwrite.",
        )
    if to and not destination.parent.is_dir():
        raise Problem(f"There is no folder {destination.parent}.")
    return destination


def bring_back(shelf: Shelf, moment: Moment | None, destination: Path) -> Brought:
    path = shelf.place.path
    chosen = [moment.pick(shelf.snapshots, str(path))] if moment else shelf.snapshots
    for stored in reversed(chosen):
        with shelf.opened(stored) as parts:
            if parts:
                _make_folder(destination.parent, parts[path].parent)
                put_copy(
                    {inner.relative_to(path): copy for inner, copy in parts.items()}, destination
                )
                absent = [m.source for m in shelf.place.nested if Path(m.path) not in parts]
                was_folder = is_folder(parts[path])
                is_empty = was_folder and not any(parts[path].iterdir())
                absent += _unmounted_below(shelf.place) if was_folder else []
                return Brought(stored, destination, absent, is_empty)
    where = f"the snapshot {chosen[0].label}" if moment else "any snapshot"
    raise Problem(
        f"{path} is not in {where}.",
        try_next=f"See what there is with `lpreserver versions`. {ELSEWHERE}",
    )


def _unmounted_below(place: Place) -> list[str]:
    pool = names.pool_of(place.mount.source)
    datasets = list_tree([pool], ["mountpoint", "canmount", "mounted"], history=False)
    return [
        name
        for name, dataset in datasets.items()
        if (dataset.properties.get("canmount"), dataset.properties.get("mounted")) == ("on", "no")
        and Path(dataset.properties["mountpoint"]).is_relative_to(place.path)
    ]


def _make_folder(folder: Path, model: Path) -> None:
    """One that was deleted with the file comes back as it was, so that it hides what it hid."""
    if not folder.is_dir():
        _make_folder(folder.parent, model.parent)
        folder.mkdir(mode=0o700)
        if not os.geteuid():
            os.chown(folder, model.stat().st_uid, model.stat().st_gid)
        shutil.copystat(model, folder)
