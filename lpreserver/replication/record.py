"""The restore record: all that a restore needs and send streams do not carry.

docs/formats.md describes it. It is kept on the snapshots of the top replica, so that each
restore point has its own, and retention takes it away with them.
"""

import base64
import hashlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from beadm.records import ORIGIN
from lpreserver.replication import stamps
from lpreserver.replication.state import Source
from lpreserver.replication.targets.base import Target
from zfscore import libzfs, lzc, pools
from zfscore.errors import ZfsError
from zfscore.listing import listed, rows
from zfscore.model import Dataset
from zfscore.names import pool_of
from zfscore.shell import LOCAL

HEADER = stamps.RECORD
FORMAT_VERSION = "1"
# A user property holds just under 8 KiB.
_CHUNK = 8000
_MAX_CHUNKS = 1000
_MAX_BYTES = 128 << 20

Record = dict[str, Any]


def describe(source: Source, is_unwanted: Callable[[str], bool]) -> Record:
    top, pool_name = source.scope.top, pool_of(source.scope.top)
    keys_command = ["zfs", "get", "-rH", "-t", "filesystem,volume", "-s", "local,received"]
    keys_command += ["-o", "name,property", "all", top]
    commands = [keys_command, pools.properties_command(pool_name), pools.devices_command(pool_name)]
    key_rows, pool_rows, status = map(listed, commands, LOCAL.run_all(commands))
    keys = defaultdict(list)
    for name, key in rows(key_rows, 2):
        keys[name].append(key)

    pool = pools.parse_pool(pool_rows)
    return {
        "machine": source.owner.machine,
        "hostname": os.uname().nodename,
        "dataset": top,
        "excluded": list(source.scope.excluded),
        "pool": {
            "name": pool_name,
            **{key: pool.properties.get(key) for key in ("guid", "size", "bootfs")},
            "properties": pool.local,
            "features": sorted(name for name, state in pool.features.items() if state == "active"),
            "enabled": sorted(name for name, state in pool.features.items() if state != "disabled"),
            "devices": pools.parse_devices(status),
        },
        "datasets": {
            str(dataset.guid): {
                "name": dataset.name,
                "type": dataset.properties["type"],
                "origin": dataset.origin,
                "encryptionroot": dataset.properties.get("encryptionroot"),
                "properties": _values(dataset.name, keys[dataset.name]),
                "created": int(dataset.properties["creation"]),
                "newest": dataset.snapshots[-1].guid if dataset.snapshots else 0,
                "unwanted": is_unwanted(dataset.name),
                "origin_properties": _values(dataset.origin, [ORIGIN]) if dataset.origin else {},
            }
            for dataset in source.selected
        },
    }


def _values(dataset: str, keys: list[str]) -> dict[str, str]:
    try:
        return libzfs.get_properties(dataset, sorted(keys)) if keys else {}
    except ZfsError:
        if lzc.exists(dataset):
            raise
        return {}


def encode(record: Record) -> dict[str, str]:
    content = json.dumps(record, sort_keys=True).encode()
    text = base64.b64encode(zlib.compress(content)).decode()
    chunks = [text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK)]
    header = f"{FORMAT_VERSION} {len(chunks)} {hashlib.sha256(content).hexdigest()}"
    return {HEADER: header} | {f"{HEADER}:{n}": chunk for n, chunk in enumerate(chunks)}


def fetch(target: Target, name: str) -> Record | None:
    """The record that a snapshot on the target carries; None if it has none, or a damaged one."""
    match "".join(target.read_values(name, [HEADER])).split(" "):
        case ["-"]:
            return None
        case ["1", count, digest] if count.isdecimal() and 0 < int(count) <= _MAX_CHUNKS:
            text = "".join(target.read_values(name, [f"{HEADER}:{n}" for n in range(int(count))]))
        case _:
            raise stamps.unreadable(name, HEADER)
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES)
        record = json.loads(content) if hashlib.sha256(content).hexdigest() == digest else None
    except (ValueError, zlib.error, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("datasets"), dict) else None


def lacking(top: Dataset) -> list[str]:
    """The snapshots that have arrived since a record was last written."""
    done = top.local.get(stamps.RECORDED, "").partition(" ")[0]
    return [s.name for s in top.snapshots if not done.isdecimal() or s.txg > int(done)]


def publish(target: Target, record: Record, top: Dataset, root: str) -> None:
    """Gives the record to the snapshots that lack one."""
    properties = encode(record)
    newest = top.snapshots[-1].txg if top.snapshots else 0
    receipt = f"{newest} {properties[HEADER]}"
    if receipt == top.local.get(stamps.RECORDED):
        return
    bare = lacking(top)
    if target.is_append_only:
        # A run that was cut may have given them theirs, which such a server does not replace.
        bare[:-1] = [name for name in bare[:-1] if target.read_values(name, [HEADER]) == ["-"]]
    if not bare:
        # The newest restore point still has the datasets that were destroyed after it.
        bare = [top.snapshots[-1].name if top.snapshots else top.name]
        old = fetch(target, bare[0]) or {"datasets": {}}
        properties = encode(record | {"datasets": old["datasets"] | record["datasets"]})
    target.set_properties(dict.fromkeys(bare, properties))
    target.write_properties_file(root, properties_file(record))
    target.set_properties({top.name: {stamps.RECORDED: receipt}})


def properties_file(record: Record) -> str:
    """The original's format. It cannot hold a value with a line break; the record does."""
    return "".join(
        f"{dataset['name']} {key} {value}\n"
        for dataset in record["datasets"].values()
        for key, value in dataset["properties"].items()
        if "\n" not in value
    )
