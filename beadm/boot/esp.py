"""One EFI system partition: mounting it safely, and writing so that a power cut does no harm."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from beadm.boot.script import GRUBENV, KERNELS, STAGE
from zfscore import disks, mounts
from zfscore.errors import Problem
from zfscore.files import read_or_empty
from zfscore.mounts import scratch_folder
from zfscore.shell import attempt

_GRUBENV_HEADER = b"# GRUB Environment Block\n"
# GRUB and the initramfs overwrite these in place, so they must exist at their full size.
PREALLOCATED = {GRUBENV: _GRUBENV_HEADER.ljust(1024, b"#"), STAGE: b" " * 128}
# For the loaders, the theme and the menus.
RESERVE = 24 << 20


class Esp(NamedTuple):
    partition_uuid: str
    serial: str
    path: Path
    # It was not unmounted cleanly, so none of its files can be taken on trust.
    was_dirty: bool

    @property
    def device(self) -> str:
        return device_name(self.partition_uuid)

    def read(self, name: str) -> bytes:
        return read_or_empty(self.path / name)

    def write(self, name: str, content: bytes | Path) -> None:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name("draft.tmp")
        if isinstance(content, Path):
            shutil.copyfile(content, draft)
        else:
            draft.write_bytes(content)
        self.sync(draft)
        draft.replace(target)
        self.sync(target)

    def sync(self, path: Path) -> None:
        """Flushes a file, the folder that lists it, and with them the allocation table."""
        for each in (path, path.parent):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def kernel_files(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in (self.path / KERNELS).glob("*")}

    def remove_kernel_files(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / KERNELS / name).unlink(missing_ok=True)

    def free_space(self) -> int:
        return shutil.disk_usage(self.path).free

    def capacity(self) -> int:
        """The room for kernels, were all of those here removed."""
        return self.free_space() + sum(self.kernel_files().values()) - RESERVE

    def is_writable_in_place(self, name: str) -> bool:
        content, blank = self.read(name), PREALLOCATED[name]
        return len(content) == len(blank) and (
            name != GRUBENV or content.startswith(_GRUBENV_HEADER)
        )

    def grub_variables(self) -> dict[str, str]:
        lines = (line.partition("=") for line in self.read(GRUBENV).decode("latin-1").split("\n"))
        return {name: value for name, _, value in lines}


def device_name(partition_uuid: str) -> str:
    return str(disks.by_partition_uuid(partition_uuid).resolve())


def is_present(partition_uuid: str) -> bool:
    return disks.by_partition_uuid(partition_uuid).exists()


def read_header(partition_uuid: str) -> tuple[str, bool]:
    """The FAT serial number, and whether the file system was left mounted."""
    with disks.by_partition_uuid(partition_uuid).open("rb") as device:
        sector = device.read(512)
    # FAT32 leaves the 16-bit size of its table at zero, and keeps these fields further on.
    flags = 0x41 if sector[0x16:0x18] == b"\0\0" else 0x25
    serial = sector[flags + 2 : flags + 6][::-1].hex().upper()
    return f"{serial[:4]}-{serial[4:]}", bool(sector[flags] & 1)


@contextmanager
def opened(partition_uuid: str) -> Iterator[Esp]:
    device = device_name(partition_uuid)
    serial, is_dirty = read_header(partition_uuid)
    # After a cut in mid-rename two names can share clusters, and deleting one ruins the other.
    was_dirty = is_dirty and not disks.is_claimed(device)
    if was_dirty and (outcome := attempt(["fsck.vfat", "-a", device])).status > 1:
        raise Problem(f"The ESP {device} is damaged", outcome.errors or outcome.output)
    options = "umask=0077,shortname=mixed"
    with (
        scratch_folder() as folder,
        mounts.mounted(device, folder, "vfat", mounts.NO_ATIME, options),
    ):
        for recovered in folder.glob("FSCK[0-9][0-9][0-9][0-9].REC") if was_dirty else ():
            recovered.unlink()
        yield Esp(partition_uuid, serial, folder, was_dirty)


@contextmanager
def glanced_at(device: str) -> Iterator[Path]:
    """Any FAT file system, to be read only."""
    # One that is mounted already can be mounted again only in the same mode.
    flags = mounts.NO_ATIME if disks.is_claimed(device) else mounts.READ_ONLY
    with scratch_folder() as folder, mounts.mounted(device, folder, "vfat", flags):
        yield folder
