"""A system's fstab and crypttab, as far as they name its disks."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from zfscore.files import ensure_file, read_or_empty

_FOLDERS = {"PARTUUID": "partuuid", "UUID": "uuid", "LABEL": "label", "PARTLABEL": "partlabel"}
_CIPHER = "swap,cipher=aes-xts-plain64,size=512"
_MAPPER = "/dev/mapper/"

Fields = list[str]


def device_path(written: str) -> Path | None:
    """None for what is no partition: a file, a dataset, a volume, memory or a server."""
    tag, _, value = written.partition("=")
    if tag in _FOLDERS:
        return Path(f"/dev/disk/by-{_FOLDERS[tag]}", value.strip('"'))
    is_disk = written.startswith("/dev/") and not written.startswith(("/dev/zvol/", "/dev/zram"))
    return Path(written) if is_disk else None


class Tables:
    """Comments and untouched lines stay as they are."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def entries(self, table: str) -> list[Fields]:
        return [fields for line in self._lines(table) if (fields := _fields(line))]

    def edit(self, table: str, change: Callable[[Fields], Fields | None]) -> None:
        """`change` gives each entry's new fields, or None to drop it."""
        lines = []
        for line in self._lines(table):
            fields = _fields(line)
            if (changed := change(fields) if fields else fields) is not None:
                lines.append(line if changed == fields else " ".join(changed))
        self._write(table, lines)

    def swaps(self) -> dict[str, Path]:
        """The partition behind each swap entry of fstab."""
        encrypted = {_MAPPER + name: source for name, source, *_ in self.entries("crypttab")}
        named = [fields[0] for fields in self.entries("fstab") if fields[2:3] == ["swap"]]
        return {name: path for name in named if (path := device_path(encrypted.get(name, name)))}

    def has_encrypted_swap(self) -> bool:
        return any(name.startswith(_MAPPER) for name in self.swaps())

    def add_swap(self, partition_uuid: str, *, is_encrypted: bool) -> None:
        device = f"PARTUUID={partition_uuid}"
        if device_path(device) in self.swaps().values():
            return
        # nofail, so that a lost disk stops no boot.
        if is_encrypted:
            taken = {fields[0] for fields in self.entries("crypttab")}
            name = next(f"swap{n}" for n in count() if f"swap{n}" not in taken)
            self._append("crypttab", f"{name} {device} /dev/urandom {_CIPHER},nofail")
            device = _MAPPER + name
        self._append("fstab", f"{device} none swap nofail 0 0")

    def drop_swaps(self, is_gone: Callable[[Path], bool]) -> None:
        gone = {name for name, path in self.swaps().items() if is_gone(path)}
        self.edit("crypttab", lambda fields: None if _MAPPER + fields[0] in gone else fields)
        self.edit("fstab", lambda fields: None if fields[0] in gone else fields)

    def _lines(self, table: str) -> list[str]:
        return os.fsdecode(read_or_empty(self._root / "etc" / table)).splitlines()

    def _append(self, table: str, line: str) -> None:
        self._write(table, [*self._lines(table), line])

    def _write(self, table: str, lines: list[str]) -> None:
        if lines != self._lines(table):
            ensure_file(self._root / "etc" / table, "".join(f"{line}\n" for line in lines))


def _fields(line: str) -> Fields:
    fields = line.split()
    return fields if len(fields) > 1 and not fields[0].startswith("#") else []
