"""Which partitions each disk gets, and which pools they form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import Config, DiskSpec, PartSpec
from pc_sysinstall.plan.datasets import NewDataset, base_of, plan_datasets
from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.partitions import BOOT_PARTITIONS, MIB, TABLE_MIB, Partition, describe
from zfscore.shell import options

_DEFAULTS = {"compression": "lz4", "acltype": "posix", "xattr": "sa", "relatime": "on"}
_SMALLEST_ROOT_MIB, _SMALLEST_MIB = 3072, 64


class Machine(NamedTuple):
    # What each name in the file stands for; a name that is no device is absent.
    devices: Mapping[str, BlockDevice]
    # Why a disk must not be written, by its path.
    in_use: Mapping[str, str]
    # The disks of each pool that is imported or could be, by its name.
    pools: Mapping[str, frozenset[str]]


class Slot(NamedTuple):
    """A partition that is yet to be made."""

    disk: str
    position: int


class DiskPlan(NamedTuple):
    disk: BlockDevice
    partitions: list[Partition]


@dataclass(frozen=True)
class PoolPlan:
    name: str
    part: PartSpec
    # The words of `zpool create`.
    vdevs: list[str | Slot]
    datasets: list[NewDataset]
    size_mib: int
    # What its data devices can hold.
    usable_mib: int
    # For `zpool create`.
    options: Sequence[str]


@dataclass(frozen=True)
class Layout:
    disks: dict[str, DiskPlan] = field(default_factory=dict)
    # The root pool comes first.
    pools: list[PoolPlan] = field(default_factory=list)
    # Each with whether it is encrypted.
    swaps: dict[Slot, bool] = field(default_factory=dict)

    @property
    def esps(self) -> list[Slot]:
        return [
            Slot(path, position)
            for path, plan in self.disks.items()
            for position, partition in enumerate(plan.partitions)
            if partition.type == disks.ESP
        ]

    @property
    def container(self) -> str:
        return f"{base_of(self.pools[0].name, self.pools[0].part)}/ROOT"

    def describe(self) -> Iterator[str]:
        for path, (disk, partitions) in self.disks.items():
            heading, *lines = describe(disk, partitions)
            yield heading
            for position, line in enumerate(lines):
                yield line + ", random key" * self.swaps.get(Slot(path, position), False)
        for pool in self.pools:
            words = (w if isinstance(w, str) else f"{w.disk}:{w.position + 1}" for w in pool.vdevs)
            yield f"Create pool {pool.name}: {' '.join(words)}"
            for name, properties, _ in pool.datasets:
                yield " ".join([f"  {name}", *(f"{k}={v}" for k, v in properties.items())])


def disk_names(config: Config) -> list[str]:
    return [name for spec in config.disks for name in _members(spec)]


def _members(spec: DiskSpec) -> dict[str, int]:
    """Every disk that a block names, with the line that does."""
    listed = {d: p.line for p in spec.parts for vdev in p.vdevs for d in vdev.disks}
    return {
        name: line
        for name, line in ({spec.device: 0} | listed | {spec.device: spec.line}).items()
        if name
    }


def plan_layout(config: Config, machine: Machine, remarks: Remarks) -> Layout:
    layout = Layout()
    usable = _check_disks(config, machine, remarks)
    pools = [part for spec in config.disks for part in spec.parts if not part.is_swap]
    pools.sort(key=lambda part: not part.is_root)
    has_secrets = any(part.is_encrypted for part in pools)

    slots: dict[tuple[int, str], Slot] = {}
    for spec in config.disks:
        for name in (name for name in _members(spec) if name in usable):
            disk = machine.devices[name]
            partitions, parts = _partition(disk, name, spec, remarks)
            layout.disks[disk.path] = DiskPlan(disk, partitions)
            for position, part in enumerate(parts, len(partitions) - len(parts)):
                slots[part.line, name] = Slot(disk.path, position)
                if part.is_swap:
                    # Plain swap would leak what an encrypted pool protects.
                    layout.swaps[Slot(disk.path, position)] = part.is_encrypted or has_secrets

    for number, part in enumerate(pools):
        name = f"{config.pool}{number or ''}"
        if name in machine.pools and not machine.pools[name] <= layout.disks.keys():
            remarks.error(
                config.line_of("zpoolName") or part.line,
                f"a pool named {name} exists on other disks; choose another zpoolName",
            )
        elsewhere = {mount.path for other in pools if other is not part for mount in other.mounts}
        environment = config.environment or "default"
        datasets = (
            []
            if config.restore
            else plan_datasets(name, environment, part, elsewhere - {"/"}, remarks)
        )
        vdevs: list[str | Slot] = []
        for vdev in sorted(part.vdevs, key=lambda vdev: vdev.role):
            vdevs += [word for word in [vdev.role] if word and word not in vdevs]
            vdevs += filter(None, [vdev.shape, *(slots.get((part.line, d)) for d in vdev.disks)])
        sizes = {
            device: layout.disks[slot.disk].partitions[slot.position].size_mib
            for (line, device), slot in slots.items()
            if line == part.line
        }
        usable_mib = sum(
            capacity(vdev.shape, [sizes.get(device, 0) for device in vdev.disks])
            for vdev in part.vdevs
            if not vdev.role
        )
        top = options("-O", top_properties(part))
        layout.pools.append(
            PoolPlan(name, part, vdevs, datasets, sum(sizes.values()), usable_mib, top)
        )
    return layout


def top_properties(part: PartSpec) -> dict[str, str]:
    # Without a mountpoint on top, nobody puts files outside the encrypted part by mistake.
    return {**_DEFAULTS, "canmount": "off", "mountpoint": "none" if part.is_encrypted else "/"}


def capacity(shape: str, sizes_mib: Sequence[int]) -> int:
    """About the MiB that a group of partitions offers to datasets."""
    data_disks = len(sizes_mib) - int(shape[-1]) if shape.startswith("raidz") else 1
    whole = min(sizes_mib) * data_disks if shape else sum(sizes_mib)
    # ZFS keeps a 32nd in reserve, and leaves what does not fill a last metaslab.
    return max(0, whole - min(whole // 32, 128 << 10) - min(whole // 16, max(512, whole // 200)))


def _check_disks(config: Config, machine: Machine, remarks: Remarks) -> set[str]:
    """Returns the names of the disks that may be written."""
    usable, owners = set(), dict[str, int]()
    for spec in config.disks:
        for part in spec.parts:
            listed = [name for vdev in part.vdevs for name in vdev.disks]
            for name in {name for name in listed if listed.count(name) > 1}:
                remarks.error(part.line, f"{name} is named twice; list only the disks to add")
        for name, line in _members(spec).items():
            disk = machine.devices.get(name)
            if not disk:
                remarks.error(line, f"there is no disk {name}; see: pc-sysinstall disk-list")
            elif disk.kind not in ("disk", "loop"):
                remarks.error(line, f"{name} is not a whole disk")
            elif disk.path in owners:
                remarks.error(line, f"{disk.path} is used on line {owners[disk.path]} already")
            elif machine.in_use.get(disk.path):
                remarks.error(line, f"{disk.path} is in use: {machine.in_use[disk.path]}")
            elif disk.logical_sector > 1 << config.ashift:
                remarks.error(line, f"{disk.path} has sectors that are too large for this ashift")
            else:
                owners[disk.path] = line
                usable.add(name)
    return usable


def _partition(
    disk: BlockDevice, name: str, spec: DiskSpec, remarks: Remarks
) -> tuple[list[Partition], list[PartSpec]]:
    """A disk's partitions, and the lines that its last ones stand for."""
    roles = {
        part.line: vdev.role for part in spec.parts for vdev in part.vdevs if name in vdev.disks
    }
    available = disk.size // MIB - TABLE_MIB
    parts = [part for part in spec.parts if part.is_swap or part.line in roles]
    if {"log", "cache"} & set(roles.values()):
        served = [part for part in parts if not part.is_swap]
        if len(served) > 1 or available < _SMALLEST_MIB:
            remarks.error(served[-1].line, f"{disk.path} is too small, or serves two pools")
        return [Partition(disks.ZFS, available, "zfs")], served[:1]

    # A spare gets the boot partitions too, for the day that it stands in.
    boot = list(BOOT_PARTITIONS) if any(part.is_root for part in parts) else []
    rest = available - sum(p.size_mib for p in boot) - sum(part.size_mib for part in parts)
    partitions = []
    for part in parts:
        size, least = part.size_mib or rest, _SMALLEST_ROOT_MIB if part.is_root else _SMALLEST_MIB
        if rest < 0 or size < least:
            what = f"{disk.path} is {-rest} MB too small" if rest < 0 else ""
            remarks.error(
                part.line, what or f"this needs {least} MB, and gets {size} on {disk.path}"
            )
        kind, label = (disks.SWAP, "swap") if part.is_swap else (disks.ZFS, "zfs")
        partitions.append(Partition(kind, size, label))
    return boot + partitions, parts
