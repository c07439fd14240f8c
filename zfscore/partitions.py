"""Wiping and partitioning a disk."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.shell import LOCAL, feed, run
from zfscore.terminal import size_text

MIB = 1 << 20
# The partition table and its copy, each rounded up to keep partitions aligned.
TABLE_MIB = 2
ESP_LABEL = "lifeboat-esp"
_KINDS = {disks.BIOS_BOOT: "BIOS boot", disks.ESP: "ESP", disks.SWAP: "swap", disks.ZFS: "ZFS"}


class Partition(NamedTuple):
    type: str
    size_mib: int
    label: str


# With both, one disk boots under either kind of firmware.
BOOT_PARTITIONS = (
    Partition(disks.BIOS_BOOT, 1, "lifeboat-bios"),
    Partition(disks.ESP, 2048, ESP_LABEL),
)


def partition(disk: BlockDevice, layout: Sequence[Partition]) -> list[str]:
    """Replaces all that is on `disk`. Returns the UUIDs of the new partitions."""
    wipe(disk)
    uuids = [str(uuid.uuid4()) for _ in layout]
    lines = [
        f'size={part.size_mib}MiB, type={part.type}, uuid={part_uuid}, name="{part.label}"'
        for part, part_uuid in zip(layout, uuids, strict=True)
    ]
    feed(["sfdisk", "--quiet", "--lock", disk.path], "\n".join(["label: gpt", *lines, ""]))
    paths = [str(disks.by_partition_uuid(part_uuid)) for part_uuid in uuids]
    run(LOCAL, "udevadm", "wait", "--settle", "--timeout=120", *paths)
    # A new partition can start where a forgotten file system did.
    _wipe(paths)
    return uuids


def wipe(disk: BlockDevice) -> None:
    _wipe([*(child.path for child in disk.children), disk.path])


def _wipe(paths: Sequence[str]) -> None:
    run(LOCAL, "wipefs", "--all", "--force", "--quiet", *paths)


def format_esp(partition_uuid: str) -> None:
    path = str(disks.by_partition_uuid(partition_uuid))
    run(LOCAL, "mkfs.vfat", "-F", "32", "-n", "LIFEBOAT", path)
    run(LOCAL, "udevadm", "settle")


def format_swap(partition_uuid: str) -> None:
    run(LOCAL, "mkswap", str(disks.by_partition_uuid(partition_uuid)))


def contents(disk: BlockDevice) -> str:
    devices = (device for device in disk.with_descendants() if device.content)
    return ", ".join(f"{device.content} {device.label}".strip() for device in devices)


def describe(disk: BlockDevice, layout: Sequence[Partition]) -> list[str]:
    """What partitioning would erase, and then a line for each partition."""
    content = f"which holds {held}" if (held := contents(disk)) else "no file system found"
    return [
        f"Erase {disk.path}: {disk.description}, {size_text(disk.size)}, {content}",
        *(
            f"  {number}  {size_text(part.size_mib * MIB):>10}  {_KINDS[part.type]}"
            for number, part in enumerate(layout, 1)
        ),
    ]
