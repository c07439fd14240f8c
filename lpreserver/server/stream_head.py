"""The first record of a send stream: `drr_begin` in OpenZFS's include/sys/zfs_ioctl.h."""

import os
import struct
from typing import NamedTuple

from lpreserver.replication.stream import read_up_to
from zfscore import lzc, nvlist
from zfscore.threads import Background

# Record type, payload length, magic, version and features, the GUID of the base; all else skipped.
_BEGIN = struct.Struct("=IIQQ24xQ256x")
_MAGIC = 0x2F5BACBAC
_RAW = 1 << 24 << 2
_LONGEST_PAYLOAD = 1 << 16
# All that dsl_crypto_recv_raw_key_sync stores.
_OF_THE_KEY = ("DSL_CRYPTO_", "keyformat", "pbkdf2")

Key = dict[str, object]


class Start(NamedTuple):
    is_increment: bool
    # The wrapped key that a raw stream carries.
    key: Key | None


def parse(head: bytes) -> Start | None:
    """None for what is no stream, or is one from a machine of the other byte order."""
    if len(head) < _BEGIN.size:
        return None
    kind, length, magic, features, base = _BEGIN.unpack_from(head)
    payload = head[_BEGIN.size : _BEGIN.size + length]
    if (kind, magic) != (0, _MAGIC) or length > min(len(payload), _LONGEST_PAYLOAD):
        return None
    if not features & _RAW:
        return Start(bool(base), None)
    fields = nvlist.decode(payload).get("crypt_keydata")
    if not isinstance(fields, dict):
        return None
    return Start(bool(base), {k: v for k, v in fields.items() if k.startswith(_OF_THE_KEY)})


def key_of(snapshot: str) -> Key | None:
    """ZFS shows a wrapped key nowhere but in a stream, so this starts one."""
    reading, writing = os.pipe()

    def send() -> None:
        try:
            lzc.send(snapshot, None, writing, lzc.RAW | lzc.LARGE_BLOCKS | lzc.COMPRESSED, None)
        finally:
            os.close(writing)

    sender = Background(send)
    try:
        start = parse(read_up_to(reading, _BEGIN.size + _LONGEST_PAYLOAD))
    finally:
        os.close(reading)
        sender.wait()
    return start.key if start else None
