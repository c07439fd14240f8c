"""This machine's disks and partitions, as lsblk sees them."""

import errno
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zfscore.shell import LOCAL, run

# GPT partition types.
BIOS_BOOT = "21686148-6449-6e6f-744e-656564454649"
ESP = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b"
SWAP = "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"
ZFS = "6a898cc3-1dd2-11b2-99a6-080020736631"

_COLUMNS = (
    "PATH,TYPE,SIZE,START,LOG-SEC,PHY-SEC,RO,TRAN,MODEL,SERIAL,PTTYPE,"
    "PARTTYPE,PARTUUID,PARTLABEL,FSTYPE,LABEL,UUID,MOUNTPOINTS"
)


class BlockDevice(NamedTuple):
    """A disk, a partition, or something that is built on one."""

    path: str
    kind: str
    size: int
    # In units of 512 bytes.
    start: int = 0
    logical_sector: int = 512
    physical_sector: int = 512
    is_read_only: bool = False
    transport: str = ""
    model: str = ""
    serial: str = ""
    table: str = ""
    partition_type: str = ""
    partition_uuid: str = ""
    partition_label: str = ""
    content: str = ""
    label: str = ""
    uuid: str = ""
    mountpoints: tuple[str, ...] = ()
    children: tuple["BlockDevice", ...] = ()

    @property
    def name(self) -> str:
        return self.path.removeprefix("/dev/")

    @property
    def description(self) -> str:
        return " ".join(filter(None, [self.model, self.serial])) or "Disk"

    def with_descendants(self) -> Iterator["BlockDevice"]:
        yield self
        for child in self.children:
            yield from child.with_descendants()

    def partitions(self, partition_type: str) -> list["BlockDevice"]:
        return [child for child in self.children if child.partition_type == partition_type]


def _device(listed: dict[str, Any]) -> BlockDevice:
    def text(column: str) -> str:
        return (listed[column] or "").strip()

    return BlockDevice(
        path=listed["path"],
        kind=listed["type"],
        size=listed["size"],
        start=listed["start"] or 0,
        logical_sector=listed["log-sec"],
        physical_sector=listed["phy-sec"],
        is_read_only=listed["ro"],
        transport=text("tran"),
        model=text("model"),
        serial=text("serial"),
        table=text("pttype"),
        partition_type=text("parttype"),
        partition_uuid=text("partuuid"),
        partition_label=text("partlabel"),
        content=text("fstype"),
        label=text("label"),
        uuid=text("uuid"),
        mountpoints=tuple(filter(None, listed["mountpoints"])),
        children=tuple(map(_device, listed.get("children", []))),
    )


def list_disks() -> list[BlockDevice]:
    output = run(LOCAL, "lsblk", "--json", "--bytes", "--tree", "--output", _COLUMNS)
    return [_device(listed) for listed in json.loads(output)["blockdevices"]]


def disk_holding(path: str, disks: Iterable[BlockDevice]) -> BlockDevice | None:
    """The disk that is, or contains, the device at `path`."""
    path = os.path.realpath(path)
    for disk in disks:
        if any(os.path.realpath(device.path) == path for device in disk.with_descendants()):
            return disk
    return None


def by_partition_uuid(uuid: str) -> Path:
    return Path("/dev/disk/by-partuuid", uuid)


def stable_path(path: str) -> str:
    """A name for a device that stays the same across boots, and preferably names its model."""
    for folder in ("by-id", "by-partuuid"):
        links = [p for p in Path("/dev/disk", folder).glob("*") if p.resolve() == Path(path)]
        if links:
            return str(min(links, key=lambda p: (p.name.startswith(("wwn-", "nvme-eui.")), p)))
    return path


def is_claimed(path: str | Path) -> bool:
    """Whether a mount, swap, a pool, RAID or the like has the device or a partition of it."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno == errno.EBUSY:
            return True
        raise
    return False


def why_in_use(disk: BlockDevice, pool_members: dict[str, str]) -> str:
    """`pool_members` maps the devices of imported pools to their pool."""
    for device in disk.with_descendants():
        if device.path in pool_members:
            return f"{device.path} belongs to the imported pool {pool_members[device.path]}"
        if "[SWAP]" in device.mountpoints:
            return f"{device.path} is active swap space"
        if device.mountpoints:
            return f"{device.path} is mounted at {device.mountpoints[0]}"
        if device is not disk and device.kind != "part":
            return f"it holds the active {device.kind} device {device.path}"
    if disk.is_read_only:
        return "it is read-only"
    return "another program has it open" if is_claimed(disk.path) else ""
