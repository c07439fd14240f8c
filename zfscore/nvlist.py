"""Loading OpenZFS's libraries, and the name-value lists that they take and return."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import (
    POINTER,
    byref,
    c_char_p,
    c_int,
    c_int32,
    c_size_t,
    c_uint,
    c_uint8,
    c_uint64,
    c_void_p,
)
from functools import cache
from typing import Any, TypeAlias

from zfscore.shell import not_installed

# None stands for a name without a value.
Value: TypeAlias = "str | int | Mapping[str, Value] | None"
# Each C function's result type, then its argument types.
Signatures = Mapping[str, Sequence[Any]]

_UNIQUE_NAMES = 1
_INT32, _UINT64, _STRING, _UINT64_ARRAY, _NVLIST, _NVLIST_ARRAY = 5, 8, 9, 16, 19, 20
_UINT8_ARRAY = 26


def load(sonames: Sequence[str], signatures: Signatures) -> ctypes.CDLL:
    for soname in sonames:
        try:
            library = ctypes.CDLL(soname)
        except OSError:
            continue
        for name, (result, *arguments) in signatures.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        return library
    raise not_installed(" or ".join(sonames))


@cache
def _library() -> ctypes.CDLL:
    return load(
        ["libnvpair.so.3"],
        {
            "nvlist_alloc": (c_int, POINTER(c_void_p), c_uint, c_int),
            "nvlist_unpack": (c_int, c_char_p, c_size_t, POINTER(c_void_p), c_int),
            "nvpair_value_uint8_array": (c_int, c_void_p, c_void_p, POINTER(c_uint)),
            "nvlist_free": (None, c_void_p),
            "fnvlist_add_boolean": (None, c_void_p, c_char_p),
            "fnvlist_add_uint64": (None, c_void_p, c_char_p, c_uint64),
            "fnvlist_add_string": (None, c_void_p, c_char_p, c_char_p),
            "fnvlist_add_nvlist": (None, c_void_p, c_char_p, c_void_p),
            "nvlist_next_nvpair": (c_void_p, c_void_p, c_void_p),
            "nvpair_name": (c_char_p, c_void_p),
            "nvpair_type": (c_int, c_void_p),
            "fnvpair_value_int32": (c_int32, c_void_p),
            "fnvpair_value_uint64": (c_uint64, c_void_p),
            "fnvpair_value_string": (c_char_p, c_void_p),
            "fnvpair_value_nvlist": (c_void_p, c_void_p),
            "nvpair_value_uint64_array": (c_int, c_void_p, c_void_p, POINTER(c_uint)),
            "nvpair_value_nvlist_array": (c_int, c_void_p, c_void_p, POINTER(c_uint)),
        },
    )


@contextmanager
def packed(values: Mapping[str, Value]) -> Iterator[c_void_p]:
    """A C list that holds `values` while the block runs."""
    library, nvlist = _library(), c_void_p()
    if library.nvlist_alloc(byref(nvlist), _UNIQUE_NAMES, 0):
        raise MemoryError
    try:
        for name, value in values.items():
            key = name.encode()
            if value is None:
                library.fnvlist_add_boolean(nvlist, key)
            elif isinstance(value, str):
                library.fnvlist_add_string(nvlist, key, os.fsencode(value))
            elif isinstance(value, int):
                library.fnvlist_add_uint64(nvlist, key, value)
            else:
                with packed(value) as inner:
                    library.fnvlist_add_nvlist(nvlist, key, inner)
        yield nvlist
    finally:
        library.nvlist_free(nvlist)


def unpack(nvlist: int | None) -> dict[str, Any]:
    """Reads a C list. Values of types that the suite never needs come back as None."""
    library = _library()
    values: dict[str, Any] = {}
    pair = library.nvlist_next_nvpair(nvlist, None) if nvlist else None
    while pair:
        kind, value = library.nvpair_type(pair), None
        if kind == _INT32:
            value = library.fnvpair_value_int32(pair)
        elif kind == _UINT64:
            value = library.fnvpair_value_uint64(pair)
        elif kind == _STRING:
            value = os.fsdecode(library.fnvpair_value_string(pair))
        elif kind == _NVLIST:
            value = unpack(library.fnvpair_value_nvlist(pair))
        elif kind == _UINT64_ARRAY:
            value = _array(library.nvpair_value_uint64_array, pair, c_uint64)
        elif kind == _UINT8_ARRAY:
            value = bytes(_array(library.nvpair_value_uint8_array, pair, c_uint8))
        elif kind == _NVLIST_ARRAY:
            value = [*map(unpack, _array(library.nvpair_value_nvlist_array, pair, c_void_p))]
        name = os.fsdecode(library.nvpair_name(pair))
        # A crafted list can have a name twice, and the kernel might read the other one.
        values[name] = None if name in values else value
        pair = library.nvlist_next_nvpair(nvlist, pair)
    return values


def _array(read: Callable[..., int], pair: int, kind: Any) -> list[Any]:
    items, count = POINTER(kind)(), c_uint()
    read(pair, byref(items), byref(count))
    return list(items[: count.value])


def consume(nvlist: int | None) -> dict[str, Any]:
    """Reads and frees a C list that a library handed over."""
    try:
        return unpack(nvlist)
    finally:
        _library().nvlist_free(nvlist)


def decode(content: bytes) -> dict[str, Any]:
    """Reads a list as a stream carries it. Empty if it is none."""
    nvlist = c_void_p()
    if _library().nvlist_unpack(content, len(content), byref(nvlist), 0):
        return {}
    return consume(nvlist.value)
