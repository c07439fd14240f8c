"""The mount table, and mounting without starting a process."""

import ctypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zfscore.errors import Problem
from zfscore.locks import run_folder

# From linux/mount.h and linux/sched.h.
READ_ONLY, NO_ATIME, BIND, RECURSIVE = 0x1, 0x400, 0x1000, 0x4000
_REMOUNT, _FOLLOWER, _DETACH, _NEW_NAMESPACE = 0x20, 0x80000, 0x2, 0x20000


class Mount(NamedTuple):
    source: str
    path: str
    kind: str
    # False for a bind mount of one folder.
    is_whole: bool = True


def parse_mounts(table: str) -> list[Mount]:
    mounts = []
    for line in table.split("\n")[:-1]:
        fields = line.split(" ")
        kind, source = fields[fields.index("-", 6) + 1 :][:2]
        mounts.append(Mount(_unescaped(source), _unescaped(fields[4]), kind, fields[3] == "/"))
    return mounts


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda n: chr(int(n[1], 8)), field) if "\\" in field else field


def read_mounts() -> list[Mount]:
    return parse_mounts(os.fsdecode(Path("/proc/self/mountinfo").read_bytes()))


def root_dataset(mounts: Sequence[Mount]) -> str | None:
    """The dataset at /. In a chroot that is not the one that was booted."""
    roots = [mount for mount in mounts if mount.path == "/"]
    return roots[-1].source if roots and roots[-1].kind == "zfs" else None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result:
        raise Problem(what, f"Linux says: {os.strerror(ctypes.get_errno())}.")


def mount(source: str, path: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    texts = map(os.fsencode, (source, str(path), kind))
    result = _libc().mount(*texts, ctypes.c_ulong(flags), os.fsencode(options))
    _check(result, f"{source} could not be mounted at {path}.")


def make_read_only(path: Path) -> None:
    """For this mount alone. ZFS would refuse a second mount of a read-only file system."""
    mount("none", path, flags=_REMOUNT | BIND | READ_ONLY)


def unmount(path: Path | str, *, detach: bool = False) -> None:
    """With `detach`, the mounts below go too, and programs that use them do not prevent it."""
    result = _libc().umount2(os.fsencode(path), _DETACH if detach else 0)
    _check(result, f"{path} could not be unmounted.")


@cache
def keep_mounts_private() -> None:
    """Hides this process's later mounts from the machine. They end with it, however it ends."""
    _check(_libc().unshare(_NEW_NAMESPACE), "No mount namespace could be made.")
    mount("none", Path("/"), flags=_FOLLOWER | RECURSIVE)


@contextmanager
def mounted(
    source: str, path: Path, kind: str = "", flags: int = 0, options: str = ""
) -> Iterator[Path]:
    """A private mount that lasts as long as the block."""
    keep_mounts_private()
    path.mkdir(parents=True, exist_ok=True)
    mount(source, path, kind, flags, options)
    try:
        yield path
    finally:
        unmount(path, detach=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder to mount on. It is never removed with what it holds."""
    folder = run_folder() / os.urandom(8).hex()
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
