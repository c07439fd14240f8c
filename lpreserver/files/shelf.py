"""The snapshots in which a path may be found, and opening them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from zfscore import libzfs, mounts, names
from zfscore.errors import Problem
from zfscore.listing import rows
from zfscore.mounts import Mount, scratch_folder
from zfscore.shell import LOCAL, run


class Place(NamedTuple):
    """Where a path is, or was."""

    path: Path
    mount: Mount
    # The other datasets that are mounted below it.
    nested: list[Mount]

    @property
    def inside(self) -> Path:
        return self.path.relative_to(self.mount.path)


class Stored(NamedTuple):
    name: str
    created: int
    # Whether anything in its dataset differs from the snapshot before.
    has_changes: bool

    @property
    def label(self) -> str:
        return self.name.partition("@")[2]


def locate(typed: Path) -> Place:
    """A link itself is meant, not what it points to."""
    path = Path(os.path.abspath(typed))
    path = path.parent.resolve() / path.name
    table = {mount.path: mount for mount in mounts.read_mounts() if "/.zfs/" not in mount.path}
    mount = next(table[str(above)] for above in (path, *path.parents) if str(above) in table)
    if mount.kind != "zfs" or not mount.is_whole or ".zfs" in path.parts:
        why = f"It is on {mount.kind}." if mount.kind != "zfs" else "Name it by its usual path."
        raise Problem(f"{path} has no snapshots.", why)
    folder = os.path.join(path, "")
    below = [m for m in table.values() if m != mount and m.path.startswith(folder)]
    nested = [m for m in below if m.kind == "zfs" and m.is_whole]
    return Place(path, mount, sorted(nested, key=lambda m: m.path))


def snapshots_of(dataset: str, *, with_origins: bool) -> list[Stored]:
    """Oldest first. A new boot environment's past is in the one that it was cloned from."""
    columns = "name,creation,written"
    command = ["zfs", "list", "-Hp", "-d", "1", "-t", "snapshot", "-s", "createtxg", "-o", columns]
    listing = rows(run(LOCAL, *command, dataset), 3)
    own = [Stored(name, int(created), written != "0") for name, created, written in listing]
    origin = with_origins and libzfs.get_properties(dataset, ["origin"]).get("origin")
    if not origin:
        return own
    earlier = snapshots_of(names.dataset_of(origin), with_origins=True)
    return earlier[: [stored.name for stored in earlier].index(origin) + 1] + own


class Shelf:
    """`datasets` names the dataset that stands in for each mounted one, such as its replica."""

    def __init__(self, place: Place, datasets: Mapping[str, str]) -> None:
        self.place = place
        self._is_root = not os.geteuid()
        self.snapshots = self._list(datasets[place.mount.source])
        self._nested = {
            mount: {s.label: s for s in self._list(datasets[mount.source])}
            for mount in place.nested
            if mount.source in datasets
        }

    def _list(self, dataset: str) -> Sequence[Stored]:
        return snapshots_of(dataset, with_origins=self._is_root)

    @contextmanager
    def opened(self, stored: Stored) -> Iterator[dict[Path, Path]]:
        """Where the path, and each dataset below it, is in the snapshot. Empty if it is not."""
        with ExitStack() as stack:
            root = self._open(stored, self.place.mount, stack)
            copy = root / self.place.inside
            # A folder that was a link then would lead out of the snapshot.
            if not _exists(copy) or (copy != root and copy.parent.resolve() != copy.parent):
                yield {}
                return
            found = {self.place.path: copy}
            for mount, labels in self._nested.items():
                if stored.label in labels:
                    found[Path(mount.path)] = self._open(labels[stored.label], mount, stack)
            yield found

    def _open(self, stored: Stored, mount: Mount, stack: ExitStack) -> Path:
        if self._is_root:
            folder = stack.enter_context(scratch_folder())
            return stack.enter_context(mounts.mounted(stored.name, folder, "zfs", mounts.READ_ONLY))
        folder = Path(mount.path, ".zfs/snapshot", stored.label)
        # Only a look inside makes ZFS mount it.
        os.stat(f"{folder}/.")
        return folder


def _exists(path: Path) -> bool:
    """Unlike os.path.lexists, it does not take a lack of permission for absence."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def local_shelf(place: Place) -> Shelf:
    return Shelf(place, {mount.source: mount.source for mount in (place.mount, *place.nested)})
