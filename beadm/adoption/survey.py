"""All that deciding on an adoption needs, gathered without a write."""

import os
import platform
import shutil
from pathlib import Path
from typing import NamedTuple

from beadm import packages
from beadm.boot import esp, firmware, inventory, script
from beadm.boot.layout import pool_disks
from beadm.hooks import install as hooks
from beadm.model import System
from beadm.records import Inventory
from beadm.shared import SHARED
from zfscore import disks, mounts, names
from zfscore.disks import BlockDevice


class Candidate(NamedTuple):
    """An ESP that could get the menu."""

    disk: BlockDevice
    partition: BlockDevice
    # What is free, and what an earlier attempt has put there.
    room: int


class Survey(NamedTuple):
    system: System
    distribution: str
    is_uefi: bool
    has_beadm: bool
    installed: frozenset[str]
    mounts: tuple[mounts.Mount, ...]
    inventory: Inventory
    disks: list[BlockDevice]
    esps: list[Candidate]
    # The places for data that are part of the environment, and hold files.
    unshared: tuple[str, ...] = ()


def take_survey(system: System) -> Survey:
    all_disks = disks.list_disks()
    own = pool_disks(system.pool, all_disks)
    esps = [
        Candidate(disk, partition, _room(partition))
        for disk in all_disks
        for partition in disk.partitions(disks.ESP)
        if disk in own or {"/boot/efi", "/efi"} & set(partition.mountpoints)
    ]
    return Survey(
        system,
        platform.freedesktop_os_release()["ID"],
        firmware.is_uefi(),
        hooks.has_beadm(Path("/")),
        frozenset(packages.installed(Path("/")) if shutil.which("dpkg-query") else ()),
        tuple(mounts.read_mounts()),
        inventory.take(Path("/"), None),
        own,
        esps,
        tuple(path for path in SHARED if _holds_files_inside(system, path)),
    )


def _holds_files_inside(system: System, path: str) -> bool:
    def holder(place: str) -> str:
        above = (m for m in mounts.read_mounts() if Path(place).is_relative_to(m.path))
        return max(above, key=lambda mount: len(mount.path)).source

    for folder, subfolders, files in os.walk(path):
        if not names.is_within(holder(folder), system.root or ""):
            subfolders.clear()
        elif files:
            return True
    return False


def _room(partition: BlockDevice) -> int:
    if partition.content != "vfat":
        return partition.size
    with esp.glanced_at(partition.path) as folder:
        ours = (folder / script.KERNELS).glob("*")
        return shutil.disk_usage(folder).free + sum(path.stat().st_size for path in ours)
