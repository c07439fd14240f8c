"""libzfs_core: a batch of changes costs one transaction group and no process.

Every call is safe from any thread. Batch calls do all that can be done, and return the rest as
a map from name to errno.
"""

import ctypes
import errno
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from zfscore import nvlist
from zfscore.errors import Problem, ZfsError
from zfscore.model import ResumePoint
from zfscore.names import pool_of
from zfscore.nvlist import Value

EMBEDDED, LARGE_BLOCKS, COMPRESSED, RAW = 1, 2, 4, 8

# Destroying runs as a Lua program with a memory cap, which very long lists exceed.
_DESTROY_BATCH = 4000
_OUT = POINTER(c_void_p)

Refused = dict[str, int]


@cache
def _library() -> ctypes.CDLL:
    text, number = c_char_p, c_uint64
    library = nvlist.load(
        ["libzfs_core.so.3"],
        {
            "libzfs_core_init": (c_int,),
            "lzc_exists": (c_int, text),
            "lzc_snapshot": (c_int, c_void_p, c_void_p, _OUT),
            "lzc_destroy_snaps": (c_int, c_void_p, c_int, _OUT),
            "lzc_destroy": (c_int, text),
            "lzc_rename": (c_int, text, text),
            "lzc_promote": (c_int, text, text, c_int),
            "lzc_bookmark": (c_int, c_void_p, _OUT),
            "lzc_destroy_bookmarks": (c_int, c_void_p, _OUT),
            "lzc_hold": (c_int, c_void_p, c_int, _OUT),
            "lzc_release": (c_int, c_void_p, _OUT),
            "lzc_get_holds": (c_int, text, _OUT),
            "lzc_rollback_to": (c_int, text, text),
            "lzc_send_resume": (c_int, text, text, c_int, c_int, number, number),
            "lzc_send_space": (c_int, text, text, c_int, POINTER(number)),
            "lzc_receive_with_cmdprops": (
                *(c_int, text, c_void_p, c_void_p, c_void_p, c_uint, text, c_int, c_int, c_int),
                *(c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p, _OUT),
            ),
        },
    )
    if library.libzfs_core_init():
        raise module_not_loaded()
    return library


def module_not_loaded() -> Problem:
    return Problem("/dev/zfs cannot be opened.", "The zfs module is not loaded.", "modprobe zfs")


def exists(name: str) -> bool:
    return bool(_library().lzc_exists(name.encode()))


def snapshot(names: Iterable[str], properties: Mapping[str, str]) -> Refused:
    """Takes snapshots, those of one pool at one instant. `properties` are user properties."""
    with nvlist.packed(properties) as packed:
        wanted = dict.fromkeys(names)
        return _batch(wanted, lambda n, e: _library().lzc_snapshot(n, packed, e), is_atomic=True)


def destroy_snapshots(names: Iterable[str]) -> Refused:
    """Destroys snapshots. A held one is refused with EBUSY, one with a clone with EEXIST."""
    ordered, refused = list(names), Refused()
    for start in range(0, len(ordered), _DESTROY_BATCH):
        batch = dict.fromkeys(ordered[start : start + _DESTROY_BATCH])
        refused |= _batch(batch, lambda n, e: _library().lzc_destroy_snaps(n, False, e))
    return refused


def destroy(dataset: str) -> None:
    """Destroys a dataset that has no snapshots and no children, and is not mounted."""
    if code := _library().lzc_destroy(dataset.encode()):
        raise ZfsError(f"{dataset} was not destroyed.", code)


def rename(dataset: str, new_name: str) -> None:
    """Renames a dataset with all below it. What is mounted stays mounted."""
    if code := _library().lzc_rename(dataset.encode(), new_name.encode()):
        raise ZfsError(f"{dataset} was not renamed.", code)


def promote(clone: str) -> None:
    if code := _library().lzc_promote(clone.encode(), None, 0):
        raise ZfsError(f"{clone} was not promoted.", code)


def bookmark(snapshots_by_bookmark: Mapping[str, str]) -> Refused:
    return _batch(snapshots_by_bookmark, _library().lzc_bookmark)


def destroy_bookmarks(names: Iterable[str]) -> Refused:
    return _batch(dict.fromkeys(names), _library().lzc_destroy_bookmarks)


def hold(snapshots: Iterable[str], tag: str) -> Refused:
    return _batch(dict.fromkeys(snapshots, tag), lambda n, e: _library().lzc_hold(n, -1, e))


def release(snapshots: Iterable[str], tag: str) -> Refused:
    return _batch({name: {tag: None} for name in snapshots}, _library().lzc_release)


def holds(snapshot: str) -> list[str]:
    """The tags that hold a snapshot; none if it has gone."""
    found = c_void_p()
    code = _library().lzc_get_holds(snapshot.encode(), byref(found))
    tags = list(nvlist.consume(found.value))
    if code not in (0, errno.ENOENT):
        raise ZfsError(f"The holds of {snapshot} could not be read.", code)
    return tags


def rollback(dataset: str, snapshot: str) -> None:
    """Returns a dataset to `snapshot`, which must be its newest."""
    if code := _library().lzc_rollback_to(dataset.encode(), snapshot.encode()):
        raise ZfsError(f"{dataset} was not rolled back.", code)


def send(snapshot: str, base: str | None, pipe: int, flags: int, at: ResumePoint | None) -> None:
    position = (at.object, at.offset) if at else (0, 0)
    if code := _library().lzc_send_resume(snapshot.encode(), _c(base), pipe, flags, *position):
        raise ZfsError(f"{snapshot} could not be read.", code)


def send_size(snapshot: str, base: str | None, flags: int) -> int:
    """An estimate of the bytes that `send` would write; 0 if ZFS has none."""
    size = c_uint64()
    _library().lzc_send_space(snapshot.encode(), _c(base), flags, byref(size))
    return size.value


def receive(
    snapshot: str, stream: int, origin: str | None, properties: Mapping[str, Value], force: bool
) -> None:
    """Receives one snapshot, resumably, and mounts nothing."""
    unset = c_void_p()
    with nvlist.packed(properties) as packed:
        code = _library().lzc_receive_with_cmdprops(
            *(snapshot.encode(), None, packed if properties else None, None, 0, _c(origin)),
            # Resumable receives learn from the stream whether it is raw.
            *(force, True, False, stream, None, -1, None, None, None, byref(unset)),
        )
    refused = nvlist.consume(unset.value)
    if code:
        raise ZfsError(f"{snapshot} was not received.", code)
    for key, code in refused.items():
        if key in properties:
            raise ZfsError(f"{snapshot} was received, but {key} was not set.", code)


def _c(text: str | None) -> bytes | None:
    return text.encode() if text else None


def _batch(
    items: Mapping[str, Value], call: Callable[[c_void_p, Any], int], *, is_atomic: bool = False
) -> Refused:
    pools: dict[str, dict[str, Value]] = defaultdict(dict)
    for name, value in items.items():
        pools[pool_of(name)][name] = value

    refused: Refused = {}
    for batch in pools.values():
        # One offender cancels the whole batch, so leave it out and call again.
        while batch:
            errors = c_void_p()
            with nvlist.packed(batch) as packed:
                code = call(packed, byref(errors))
            # When another program's snapshot is in the same transaction group, the kernel tries
            # again by itself, but leaves the first try's errors in the list.
            listed = nvlist.consume(errors.value).items()
            named = {n: e for n, e in listed if n in batch and e != errno.EAGAIN}
            if is_atomic and not code:
                break
            refused |= named or (dict.fromkeys(batch, code) if code else {})
            if not code or not named:
                break
            for name in named:
                del batch[name]
    return refused
