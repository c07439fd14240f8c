"""The agent's wire format, described in docs/formats.md. Neither side trusts the other."""

import json
import os
import re
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from lpreserver.replication.stream import CHUNK
from zfscore import names
from zfscore.errors import Problem

# Each kind of far side starts with a line that begins so.
GREETING = "lifeboat "
# It then writes a line break to stderr this often. A silent sshd would not notice for hours that
# the source has rebooted, and its receive would keep the replica busy.
HEARTBEAT_SECONDS = 5
VERSION = "1"
# An agent that is confined adds one of these to its greeting, then its dataset and that one's GUID.
CONFINED, APPEND_ONLY = "confined", "append-only"
MAX_REQUEST = 16 << 20
MAX_REPLY = 256 << 20
MAX_IN_FLIGHT = 64
END_OF_BODY = bytes(4)

_LENGTH = struct.Struct(">I")
# lz4 can make a chunk slightly longer.
_MAX_FRAME = CHUNK + CHUNK // 128
# Each JSON value takes about this many bytes once it is parsed, however short it is written.
_BYTES_PER_VALUE = 64
_MAX_LOGIN_CHATTER = 200

Read = Callable[[int], bytes]
Check = Callable[[Any], bool]


class Malformed(Problem):
    def __init__(self, why: str) -> None:
        super().__init__("The other side broke the agent protocol.", why)


def greeting(*fields: str) -> bytes:
    return ("\n" + GREETING + "\t".join(fields) + "\n").encode()


def beat() -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        os.write(2, b"\n")


def read_greeting(output: IO[bytes]) -> list[str]:
    """Empty if there is none."""
    # Shell start-up files may print first.
    for _ in range(_MAX_LOGIN_CHATTER):
        line = os.fsdecode(output.readline(4096))
        if line.startswith(GREETING):
            return line.removeprefix(GREETING).rstrip("\n").split("\t")
    return []


def frame(content: bytes) -> bytes:
    return _LENGTH.pack(len(content)) + content


def compressed_frame(chunk: bytes) -> bytes:
    import lz4.block

    return frame(lz4.block.compress(chunk, store_size=False))


def message(**fields: object) -> bytes:
    return frame(json.dumps(fields).encode())


def read_frame(read: Read, limit: int) -> bytes:
    """Raises EOFError when the link has closed."""
    header = read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        raise EOFError
    (length,) = _LENGTH.unpack(header)
    if length > limit:
        raise Malformed(f"It announced {length} bytes, and the limit is {limit}.")
    content = read(length)
    if len(content) < length:
        raise EOFError
    return content


def read_message(read: Read, limit: int) -> dict[str, Any]:
    content = read_frame(read, limit)
    if sum(map(content.count, (b",", b"[", b"{"))) * _BYTES_PER_VALUE > limit:
        raise Malformed("A message has too many parts.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        raise Malformed("A message is not JSON.") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("id"), int):
        raise Malformed("A message has no id.")
    return fields


def read_body(read: Read, compressed: bool) -> Iterator[bytes]:
    while content := read_frame(read, _MAX_FRAME):
        if compressed:
            import lz4.block

            try:
                content = lz4.block.decompress(content, uncompressed_size=CHUNK)
            except lz4.block.LZ4BlockError:
                raise Malformed("A chunk is not lz4.") from None
        yield content


def _text(check: Callable[[str], object] = lambda _: True) -> Check:
    return lambda value: isinstance(value, str) and bool(check(value))


def _list(item: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(item, value))


def _map(key: Check, item: Check) -> Check:
    return lambda v: isinstance(v, dict) and all(map(key, v)) and all(map(item, v.values()))


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def fixed(*checks: Check) -> Check:
    """A list with one item for each check."""
    return lambda value: (
        isinstance(value, list)
        and len(value) == len(checks)
        and all(check(item) for check, item in zip(checks, value, strict=True))
    )


def _flag(value: object) -> bool:
    return isinstance(value, bool)


def _number(limit: int) -> Check:
    return lambda value: isinstance(value, int) and 0 <= value < limit


def _nothing(value: object) -> bool:
    return value is None


_ANY_TEXT = _text()
_DATASET = _text(names.is_dataset)
_SNAPSHOT = _text(names.is_snapshot)
_NAME = _text(lambda name: names.is_dataset(name) or names.is_snapshot(name))
_KEY = _text(re.compile(r"[a-z][a-z0-9:._-]{0,254}").fullmatch)
_FLAGS = _number(16)
_PROPERTIES = _map(_KEY, _text(lambda value: value.isascii() and value.isprintable()))

# Each operation is the `Target` method of that name: the check of its arguments, and of its result.
OPERATIONS: Mapping[str, tuple[Check, Check]] = {
    "listing": (fixed(_DATASET), fixed(*[_ANY_TEXT] * 6)),
    "inventory": (fixed(_DATASET), fixed(*[_ANY_TEXT] * 4)),
    "replicas": (fixed(), _list(_DATASET)),
    "send": (fixed(_SNAPSHOT, _optional(_SNAPSHOT), _FLAGS, *[_number(1 << 64)] * 2), _nothing),
    "read_back": (fixed(_list(_SNAPSHOT), _FLAGS), _map(_SNAPSHOT, _ANY_TEXT)),
    "pool_properties": (fixed(_DATASET), _ANY_TEXT),
    "read_values": (fixed(_NAME, _list(_KEY)), _list(_ANY_TEXT)),
    "receive": (fixed(_SNAPSHOT, _optional(_SNAPSHOT), _PROPERTIES, _flag), _nothing),
    "abort_receive": (fixed(_DATASET), _nothing),
    "create": (fixed(_DATASET, _PROPERTIES), _nothing),
    "set_properties": (fixed(_map(_NAME, _PROPERTIES)), _nothing),
    "clear_property": (fixed(_DATASET, _KEY), _nothing),
    "rename": (fixed(_DATASET, _DATASET), _nothing),
    "promote": (fixed(_DATASET), _nothing),
    "rollback": (fixed(_SNAPSHOT), _nothing),
    "destroy_snapshots": (fixed(_list(_SNAPSHOT)), _map(_SNAPSHOT, _ANY_TEXT)),
    "destroy": (fixed(_DATASET), _nothing),
    "write_properties_file": (fixed(_DATASET, _ANY_TEXT), _nothing),
}
is_error = fixed(_ANY_TEXT, _ANY_TEXT, _number(1 << 16))
is_snapshot_list = _list(_SNAPSHOT)
