"""The distinct versions of a path."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from lpreserver.files.shelf import Shelf, Stored

# A larger file, or one inside a folder, counts as changed when its times have.
_LARGEST_COMPARED = 16 << 20
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Looks(NamedTuple):
    kind: str
    size: int
    modified: int
    digest: str


class FileVersion(NamedTuple):
    looks: Looks
    # The snapshots that have it, oldest first.
    snapshots: list[Stored]
    is_current: bool


def versions_on(shelf: Shelf) -> list[FileVersion]:
    """In the order in which they first appeared."""
    place, looks = shelf.place, None
    found: dict[str, FileVersion] = {}
    live = {path: path for path in (place.path, *(Path(m.path) for m in place.nested))}
    current = _looks(live).digest if os.path.lexists(place.path) else ""
    for stored in shelf.snapshots:
        if stored.has_changes or place.nested or stored is shelf.snapshots[0]:
            with shelf.opened(stored) as parts:
                looks = _looks(parts) if parts else None
        if looks:
            version = FileVersion(looks, [], looks.digest == current)
            found.setdefault(looks.digest, version).snapshots.append(stored)
    return list(found.values())


def _looks(parts: Mapping[Path, Path]) -> Looks:
    top = next(iter(parts.values()))
    status, digest = top.lstat(), hashlib.sha256()
    size, modified = status.st_size, status.st_mtime
    if stat.S_ISDIR(status.st_mode):
        size = 0
        for meant, copy in parts.items():
            for path, each in _walk(meant, copy, parts):
                digest.update(repr((path, _owner(each), _times(each))).encode())
                size += each.st_size * stat.S_ISREG(each.st_mode)
                modified = max(modified, each.st_mtime)
    elif stat.S_ISREG(status.st_mode) and size <= _LARGEST_COMPARED:
        attributes = {name: os.getxattr(top, name) for name in sorted(os.listxattr(top))}
        digest.update(repr((_owner(status), attributes)).encode() + top.read_bytes())
    else:
        digest.update(repr((_owner(status), _times(status))).encode())
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "special")
    return Looks(kind, size, int(modified), digest.hexdigest())


def _walk(
    meant: Path, copy: Path, parts: Mapping[Path, Path]
) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [(meant, copy, copy.lstat())]
    device = waiting[0][2].st_dev
    while waiting:
        meant, copy, status = waiting.pop()
        yield str(meant), status
        if stat.S_ISDIR(status.st_mode) and status.st_dev == device:
            names = (n for n in sorted(os.listdir(copy)) if n != ".zfs" and meant / n not in parts)
            waiting += [(meant / name, copy / name, (copy / name).lstat()) for name in names]


def _owner(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid


def _times(status: os.stat_result) -> tuple[int, ...]:
    """A folder's change with every scratch file that comes and goes."""
    is_folder = stat.S_ISDIR(status.st_mode)
    return () if is_folder else (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
