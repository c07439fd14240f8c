"""Whether a disk can join or leave a pool, and how. All refusals are here."""

from typing import NamedTuple

from beadm import records
from lpreserver.mirror.rack import Rack
from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.partitions import BOOT_PARTITIONS, MIB, TABLE_MIB, Partition
from zfscore.terminal import size_text
from zfscore.vdevs import Vdev

# What ZFS keeps for itself of a disk that it partitions.
_WHOLE_DISK_MIB = 10


class Joining(NamedTuple):
    disk: BlockDevice
    # The member that it will mirror or replace; None if it has joined already.
    beside: Vdev | None
    # None if it is not to be erased. Without any, ZFS gets it whole.
    partitions: list[Partition] | None = None
    warnings: tuple[Problem, ...] = ()


def check_managed(rack: Rack) -> None:
    if rack.boots and (not rack.system or records.ADOPTING in rack.system.container.local):
        raise Problem(
            f"A machine boots from {rack.pool.name}, and its disks could not be kept bootable.",
            "That takes the system on it to be running, and started through beadm's menu.",
            "Boot it, and see: beadm init --dry-run",
        )


def plan_attach(rack: Rack, disk: BlockDevice, to: str | None, in_use: str) -> Joining:
    check_managed(rack)
    if joined := _has_joined(rack, disk):
        if rack.pool.top_of(joined).kind != "mirror":
            raise _in_pool_already(rack, disk)
        return Joining(disk, None)
    top, name = _chosen_top(rack, to), rack.pool.name
    if top.kind in ("raidz", "draid"):
        raise Problem(
            f"{top.name} cannot get a mirror.",
            "ZFS would widen it instead, which cannot be undone.",
            f"To exchange one of its disks: lpreserver zpool replace {name} OLD NEW",
        )
    if top.role in ("cache", "spare"):
        raise Problem(f"A {top.role} device cannot be mirrored.")
    # Whatever is in a `replacing` or `spare` group takes no mirror.
    direct = top.children if top.kind == "mirror" else (top,)
    model = next((leaf for leaf in direct if not leaf.children and leaf.is_working), None)
    if not model:
        raise Problem(
            f"{top.name} has no disk that can be copied now.", try_next=f"zpool status {name}"
        )
    return _erasing(rack, disk, model, in_use)


def plan_replace(rack: Rack, old: str | None, disk: BlockDevice, in_use: str) -> Joining:
    check_managed(rack)
    if joined := _has_joined(rack, disk):
        leaving, top = rack.find(old) if old else None, rack.pool.top_of(joined)
        waiting = [leaving] if leaving else [leaf for leaf in top.leaves() if not leaf.is_working]
        is_new = joined.is_behind or stand_ins(top, joined)
        is_set_up = not rack.system or rack.esps_on(disk)
        if leaving and leaving != joined and joined.guid not in stand_ins(top, leaving):
            raise _in_pool_already(rack, disk)
        if waiting and is_set_up and not is_new:
            raise _in_pool_already(rack, disk)
        # After an earlier run that is as it should be, but it may also be a typing error.
        gone = Problem(f"{old} is not in {rack.pool.name}, so no disk is replaced now.")
        return Joining(disk, None, warnings=(gone,) if old and not leaving else ())
    failed = [leaf for leaf in rack.pool.leaves() if not leaf.is_working]
    if not old and len(failed) != 1:
        raise Problem(
            f"{len(failed) or 'None'} of the disks of {rack.pool.name} have failed.",
            try_next=f"Name the old one: lpreserver zpool replace {rack.pool.name} OLD NEW",
        )
    leaving = rack.member(old) if old else failed[0]
    if leaving.role in ("cache", "spare"):
        raise Problem(f"A {leaving.role} device is not replaced.", "", "Use zpool remove and add.")
    if any(leaf.role == "spare" for leaf in rack.leaves_on(disk)):
        return Joining(disk, leaving)
    return _erasing(rack, disk, leaving, in_use)


def _in_pool_already(rack: Rack, disk: BlockDevice) -> Problem:
    return Problem(f"{disk.path} is in {rack.pool.name} already.", try_next="Name the new disk.")


def stand_ins(group: Vdev, leaf: Vdev) -> set[int]:
    """The devices that are taking the place of `leaf`."""
    if group.kind in ("replacing", "spare") and leaf in group.leaves():
        return {other.guid for other in group.leaves()} - {leaf.guid}
    return {guid for child in group.children for guid in stand_ins(child, leaf)}


def _has_joined(rack: Rack, disk: BlockDevice) -> Vdev | None:
    leaf = next((leaf for leaf in rack.leaves_on(disk) if leaf.role != "spare"), None)
    if leaf and not leaf.is_working:
        raise Problem(
            f"{disk.path} is in {rack.pool.name} already, and is {leaf.state.lower()}.",
            try_next=f"Bring it back with: lpreserver zpool online {rack.pool.name} {disk.path}",
        )
    return leaf


def _chosen_top(rack: Rack, to: str | None) -> Vdev:
    if to:
        named = [top for top in rack.pool.tops if top.children and top.name == to]
        return named[0] if named else rack.pool.top_of(rack.member(to))
    data = [top for top in rack.pool.tops if top.role == "data"]
    if len(data) > 1 and any(top.kind not in ("raidz", "draid") for top in data):
        raise Problem(
            f"{rack.pool.name} is striped, and one disk can mirror only a part of it.",
            try_next=f"Say which with --to, one of: {', '.join(top.name for top in data)}",
        )
    return data[0]


def _erasing(rack: Rack, disk: BlockDevice, beside: Vdev, in_use: str) -> Joining:
    if in_use:
        raise Problem(f"{disk.path} is in use.", f"{in_use[0].upper()}{in_use[1:]}.")
    is_away = beside.guid not in rack.devices and beside.name.startswith("/dev/mapper/")
    if is_away or any(device.kind == "crypt" for device in rack.devices.values()):
        raise Problem(
            f"{rack.pool.name} is on LUKS, and {disk.path} would hold it unencrypted.",
            try_next="Prepare the disk with cryptsetup, and use zpool itself.",
        )
    block, warnings = 1 << beside.ashift, []
    if disk.logical_sector > block:
        raise Problem(
            f"{disk.path} has sectors of {disk.logical_sector} bytes.",
            f"{rack.pool.name} writes blocks of {block}, and that cannot be changed.",
        )
    if disk.physical_sector > block:
        why = f"It has sectors of {disk.physical_sector} bytes, and the pool writes {block}."
        warnings.append(Problem(f"{disk.path} will be slow.", why))

    partitions = _partitions(rack, disk, beside)
    whole = disk.size // MIB - _WHOLE_DISK_MIB * (disk.kind == "disk")
    room = next((p.size_mib for p in partitions if p.type == disks.ZFS), whole)
    if (lack := beside.least_size - room * MIB) > 0:
        raise Problem(
            f"{disk.path} is too small.",
            f"It has {size_text(disk.size)}, which is {size_text(lack)} less than it needs.",
        )
    return Joining(disk, beside, partitions, tuple(warnings))


def _partitions(rack: Rack, disk: BlockDevice, beside: Vdev) -> list[Partition]:
    """Like those of the nearest relative that is connected. Other pools' are not copied."""
    boots = rack.boots and beside.role == "data"
    available = disk.size // MIB - TABLE_MIB
    relatives = [beside, *rack.pool.top_of(beside).leaves(), *rack.pool.leaves()]
    leaf = next((r for r in relatives if r.role == beside.role and r.guid in rack.devices), beside)
    model, own = rack.disk_of(leaf), rack.devices.get(leaf.guid)
    if not boots and (leaf.is_whole_disk or (own and own == model)):
        return []
    parts = sorted(model.children, key=lambda part: part.start) if model else []

    found = []
    if boots:
        bios, esp = BOOT_PARTITIONS
        sizes = [part.size // MIB for part in parts if part.partition_type == disks.ESP]
        found = [bios, esp._replace(size_mib=sizes[0]) if sizes else esp]
    for part in parts:
        if own and own in part.with_descendants():
            found.append(Partition(disks.ZFS, 0, "zfs"))
        elif boots and part.partition_type == disks.SWAP:
            found.append(Partition(disks.SWAP, part.size // MIB, "swap"))
    if all(partition.type != disks.ZFS for partition in found):
        found.append(Partition(disks.ZFS, 0, "zfs"))

    taken = sum(partition.size_mib for partition in found)
    size = available - taken
    # If the model leaves room for other things, so does the copy; else the pool can grow later.
    if model and own and (model.size - own.size) // MIB - taken > 2 * _WHOLE_DISK_MIB:
        size = min(size, -(-max(own.size, beside.least_size) // MIB))
    return [p._replace(size_mib=size) if p.type == disks.ZFS else p for p in found]


def check_leaving(rack: Rack, disk: BlockDevice | None, bootable: list[str]) -> None:
    """`bootable` has the ESPs that are connected and whole."""
    own = rack.esps_on(disk)
    if disk and own and not set(bootable) - set(own):
        raise Problem(
            f"{disk.path} is the only disk that this machine can boot from.",
            try_next="See what the others lack with: beadm doctor",
        )


def check_detachable(rack: Rack, leaf: Vdev) -> None:
    top = rack.pool.top_of(leaf)
    if top.kind != "mirror" and not stand_ins(top, leaf):
        raise Problem(
            f"{leaf.name} is not part of a mirror, so it cannot be detached.",
            try_next=f"To exchange it: lpreserver zpool replace {rack.pool.name} OLD NEW",
        )
    check_not_last(rack, leaf)


def check_not_last(rack: Rack, leaf: Vdev) -> None:
    others = [other for other in rack.pool.top_of(leaf).leaves() if other != leaf]
    if not any(other.is_working and not other.is_behind for other in others):
        raise Problem(
            f"{leaf.name} has the only whole copy of its data.",
            try_next=f"zpool status {rack.pool.name}",
        )
