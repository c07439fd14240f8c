"""libzfs, for what libzfs_core lacks: properties and resume tokens. Handles stay opaque."""

import ctypes
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from threading import Lock
from typing import Any

from zfscore import lzc, nvlist
from zfscore.errors import ZfsError
from zfscore.model import ResumePoint

_ANY_DATASET_OR_SNAPSHOT = 0b111
_MAX_VALUE = 4096
_TOKEN_FLAGS = {
    "embedok": lzc.EMBEDDED,
    "largeblockok": lzc.LARGE_BLOCKS,
    "compressok": lzc.COMPRESSED,
    "rawok": lzc.RAW,
}

# A libzfs handle serves one thread at a time, and making one is not thread-safe.
_idle: list[int] = []
_starting = Lock()


@cache
def _library() -> ctypes.CDLL:
    return nvlist.load(
        [f"libzfs.so.{version}" for version in (7, 6, 4)],  # OpenZFS 2.4, 2.3, 2.1 and 2.2
        {
            "libzfs_init": (c_void_p,),
            "libzfs_error_description": (c_char_p, c_void_p),
            "zfs_open": (c_void_p, c_void_p, c_char_p, c_int),
            "zfs_close": (None, c_void_p),
            "zfs_name_to_prop": (c_int, c_char_p),
            "zfs_prop_string_to_index": (c_int, c_int, c_char_p, POINTER(c_uint64)),
            "zfs_prop_set_list": (c_int, c_void_p, c_void_p),
            "zfs_clone": (c_int, c_void_p, c_char_p, c_void_p),
            "zfs_get_user_props": (c_void_p, c_void_p),
            "zfs_prop_get": (
                *(c_int, c_void_p, c_int, c_char_p, c_size_t),
                *(c_void_p, c_char_p, c_size_t, c_int),
            ),
            "zpool_open_canfail": (c_void_p, c_void_p, c_char_p),
            "zpool_get_config": (c_void_p, c_void_p, c_void_p),
            "zpool_close": (None, c_void_p),
            "zfs_send_resume_token_to_nvlist": (c_void_p, c_void_p, c_char_p),
        },
    )


@contextmanager
def _session() -> Iterator[int]:
    with _starting:
        session = _idle.pop() if _idle else _library().libzfs_init()
    if not session:
        raise lzc.module_not_loaded()
    try:
        yield session
    finally:
        _idle.append(session)


@contextmanager
def _opened(name: str) -> Iterator[tuple[int, int]]:
    with _session() as session:
        handle = _library().zfs_open(session, name.encode(), _ANY_DATASET_OR_SNAPSHOT)
        if not handle:
            raise _failure(session, f"{name} could not be opened.")
        try:
            yield session, handle
        finally:
            _library().zfs_close(handle)


def _failure(session: int, what: str) -> ZfsError:
    return ZfsError(
        what, 0, f"ZFS says: {os.fsdecode(_library().libzfs_error_description(session))}."
    )


def set_properties(name: str, properties: Mapping[str, str]) -> None:
    with _opened(name) as (session, handle), nvlist.packed(properties) as packed:
        if _library().zfs_prop_set_list(handle, packed):
            raise _failure(session, f"{', '.join(properties)} could not be set on {name}.")


def clone(snapshot: str, name: str, properties: Mapping[str, str]) -> None:
    """Mounts nothing. Unlike libzfs_core's, this clone takes properties as users spell them."""
    with _opened(snapshot) as (session, handle), nvlist.packed(properties) as packed:
        if _library().zfs_clone(handle, name.encode(), packed):
            raise _failure(session, f"{snapshot} could not be cloned as {name}.")


def get_properties(name: str, keys: Iterable[str]) -> dict[str, str]:
    """Exact values. In the output of `zfs get`, a value with a line break is ambiguous."""
    library, values = _library(), {}
    text = ctypes.create_string_buffer(_MAX_VALUE)
    with _opened(name) as (_, handle):
        user = nvlist.unpack(library.zfs_get_user_props(handle))
        for key in keys:
            number = library.zfs_name_to_prop(key.encode())
            if key in user:
                values[key] = user[key]["value"]
            elif number >= 0 and not library.zfs_prop_get(
                handle, number, text, len(text), None, None, 0, True
            ):
                values[key] = os.fsdecode(text.value)
    return values


def get_own_user_properties(name: str) -> dict[str, str]:
    """Those that are not inherited."""
    with _opened(name) as (_, handle):
        found = nvlist.unpack(_library().zfs_get_user_props(handle))
    return {key: each["value"] for key, each in found.items() if each["source"] in (name, "$recvd")}


def pool_config(pool: str) -> dict[str, Any]:
    """The source of `zpool status`, with the sizes and GUIDs that it leaves out."""
    with _session() as session:
        handle = _library().zpool_open_canfail(session, pool.encode())
        if not handle:
            raise _failure(session, f"The pool {pool} could not be opened.")
        try:
            return nvlist.unpack(_library().zpool_get_config(handle, None))
        finally:
            _library().zpool_close(handle)


def for_kernel(properties: Mapping[str, str]) -> dict[str, str | int]:
    """libzfs_core wants the number behind a choice such as `on` or `noauto`."""
    converted: dict[str, str | int] = dict(properties)
    for key, value in properties.items():
        if ":" not in key:
            with _session():
                number, index = _library().zfs_name_to_prop(key.encode()), c_uint64()
                if not _library().zfs_prop_string_to_index(number, value.encode(), byref(index)):
                    converted[key] = index.value
    return converted


def decode_resume_token(token: str) -> ResumePoint:
    with _session() as session:
        fields = nvlist.consume(_library().zfs_send_resume_token_to_nvlist(session, token.encode()))
        if not fields.keys() >= {"toguid", "object", "offset"}:
            raise _failure(session, "A resume token could not be read.")
    return ResumePoint(
        to_guid=fields["toguid"],
        from_guid=fields.get("fromguid", 0),
        object=fields["object"],
        offset=fields["offset"],
        received_bytes=fields.get("bytes", 0),
        send_flags=sum(flag for name, flag in _TOKEN_FLAGS.items() if name in fields),
    )
