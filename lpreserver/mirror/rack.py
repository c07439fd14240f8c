"""A pool beside this machine's disks, and finding in it what a user has named."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from beadm.model import System
from beadm.observe import observe
from zfscore import disks, lzc, names, pools
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.mounts import read_mounts, root_dataset
from zfscore.vdevs import Topology, Vdev, read_topology


class Rack(NamedTuple):
    pool: Topology
    disks: list[BlockDevice]
    # The device of each leaf that is connected, by the leaf's GUID.
    devices: Mapping[int, BlockDevice]
    # Whether a machine boots from the pool; and if beadm manages this one's, its environments.
    boots: bool = False
    system: System | None = None

    def disk_of(self, leaf: Vdev) -> BlockDevice | None:
        device = self.devices.get(leaf.guid)
        return next((d for d in self.disks if device and device in d.with_descendants()), None)

    def leaves_on(self, device: BlockDevice | None) -> list[Vdev]:
        parts = list(device.with_descendants()) if device else []
        return [leaf for leaf in self.pool.leaves() if self.devices.get(leaf.guid) in parts]

    def esps_on(self, disk: BlockDevice | None) -> list[str]:
        """Those that get the menu."""
        known = self.system.esps if self.system else []
        return (
            [p.partition_uuid for p in disk.children if p.partition_uuid in known] if disk else []
        )

    def device(self, typed: str) -> BlockDevice | None:
        folders = ("/dev", "/dev/disk/by-id", "/dev/disk/by-path", "/dev/disk/by-partuuid")
        return next(filter(None, (_at(Path(f, typed), self.disks) for f in folders)), None)

    def former_member(self, typed: str | None) -> BlockDevice | None:
        """The disk, if it has left the pool but still gets the boot menu."""
        device = self.device(typed) if typed else None
        disk = disks.disk_holding(device.path, self.disks) if device else None
        has_left = disk and disk.partitions(disks.ZFS) and not self.leaves_on(disk)
        return disk if has_left and self.esps_on(disk) else None

    def whole_disk(self, typed: str) -> BlockDevice:
        device = self.device(typed)
        if not device:
            raise Problem(f"There is no disk {typed}.", try_next="List them with: lsblk")
        if device.kind not in ("disk", "loop"):
            raise Problem(f"{typed} is not a whole disk.", "It is partitioned for you.")
        return device

    def find(self, typed: str) -> Vdev | None:
        """By its disk, its partition, its GUID, or the name that it had when it was there."""
        found = self.leaves_on(self.device(typed)) or [
            leaf
            for leaf in self.pool.leaves()
            if typed in (str(leaf.guid), leaf.name, Path(leaf.name).name)
            or (leaf.guid not in self.devices and _is_partition_of(leaf.name, typed))
        ]
        # A spare that stands in is listed twice.
        distinct = {leaf.guid: leaf for leaf in reversed(found)}
        if len(distinct) > 1:
            raise Problem(
                f"{typed} stands for several devices of {self.pool.name}.",
                try_next=f"Give its GUID, from: lpreserver zpool list {self.pool.name} --json",
            )
        return next(iter(distinct.values()), None)

    def member(self, typed: str) -> Vdev:
        if leaf := self.find(typed):
            return leaf
        raise Problem(
            f"{typed} is not in the pool {self.pool.name}.",
            try_next=f"See: lpreserver zpool list {self.pool.name}",
        )


def _is_partition_of(path: str, disk: str) -> bool:
    suffix = Path(path).name.removeprefix(Path(disk).name)
    separator = suffix.rstrip("0123456789")
    is_numbered = suffix != separator and Path(path).name != suffix
    return is_numbered and (separator in ("-part", "p") or not (separator or disk[-1].isdigit()))


def _at(path: Path, all_disks: list[BlockDevice]) -> BlockDevice | None:
    real = os.path.realpath(path)
    devices = (device for disk in all_disks for device in disk.with_descendants())
    return next((device for device in devices if os.path.realpath(device.path) == real), None)


def observe_rack(pool: str) -> Rack:
    if "/" in pool or not names.is_dataset(pool) or not lzc.exists(pool):
        raise Problem(f"There is no pool {pool!r}.", try_next="List them with: zpool list")
    topology, all_disks = read_topology(pool), disks.list_disks()
    devices = {}
    for leaf in topology.leaves():
        device = _at(Path(leaf.name), all_disks)
        # Another disk may have taken the name of one that has failed.
        if device and (leaf.is_working or device.uuid == str(topology.guid)):
            devices[leaf.guid] = device
    root = root_dataset(read_mounts()) or ""
    is_running = names.pool_of(root) == pool
    boots = is_running or "bootfs" in pools.read_pool(pool).properties
    system = observe(names.parent_of(root)) if is_running and root.count("/") > 1 else None
    return Rack(
        topology, all_disks, devices, boots, system if system and system.is_set_up else None
    )
