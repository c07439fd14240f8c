"""Changing a pool's disks. Each command carries on from wherever an earlier run was cut."""

import time

from lpreserver.mirror import booting, plan
from lpreserver.mirror.plan import Joining
from lpreserver.mirror.rack import Rack, observe_rack
from zfscore import disks, partitions, pools, progress
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.shell import LOCAL, run
from zfscore.vdevs import Topology, Vdev, read_topology

# ZFS drops a replaced disk, and clears a new one's mark, shortly after the resilver.
_SETTLING_SECONDS = 30
_CALM_ROUNDS = 3


def why_in_use(disk: BlockDevice) -> str:
    return disks.why_in_use(disk, pools.pool_members())


def join(rack: Rack, joining: Joining, verb: str) -> tuple[Vdev, list[Problem]]:
    """`verb` is attach or replace. Returns the new member, and warnings."""
    pool, (disk, beside, layout, _) = rack.pool.name, joining
    if beside:
        path = _prepare(rack, disk, layout)
        # -f accepts a disk that once was in another pool. It has just been wiped.
        options = ["-f", "-o", f"ashift={beside.ashift}"]
        run(LOCAL, "zpool", verb, *options, pool, str(beside.guid), path)
        run(LOCAL, "udevadm", "settle")
        rack = observe_rack(pool)
    disk = rack.whole_disk(disk.path)
    return rack.member(disk.path), booting.make_bootable(rack, disk)


def _prepare(rack: Rack, disk: BlockDevice, layout: list[partitions.Partition] | None) -> str:
    """Returns the name by which the pool is to know it."""
    if layout is None:
        return rack.leaves_on(disk)[0].name
    # A question may have stood long enough for the disk to be mounted or exchanged.
    if disk not in disks.list_disks() or why_in_use(disk):
        raise Problem(f"{disk.path} has changed since it was checked, and was left alone.")
    if not layout:
        partitions.wipe(disk)
        return disks.stable_path(disk.path)
    made = dict(
        zip((part.type for part in layout), partitions.partition(disk, layout), strict=True)
    )
    return disks.stable_path(str(disks.by_partition_uuid(made[disks.ZFS]).resolve()))


def await_resilver(pool: str, leaf: Vdev, *, is_quiet: bool) -> None:
    """Raises unless the device then works and has all its data."""

    def gauge() -> tuple[int, int]:
        if reading := read_topology(pool).resilver:
            return reading
        raise Problem("No resilver is running.")

    advice, deadline, calm_rounds = f"See: zpool status -v {pool}", None, 0
    # A resilver starts only some transaction groups after it was asked for.
    while calm_rounds < _CALM_ROUNDS:
        run(LOCAL, "zpool", "sync", pool)
        with progress.shown("Resilvering", None if is_quiet else gauge):
            run(LOCAL, "zpool", "wait", "-t", "resilver", pool)
        topology = read_topology(pool)
        now = next((each for each in topology.leaves() if each.guid == leaf.guid), None)
        is_done = now and not (now.is_behind or topology.resilver or _is_replacing(topology, now))
        calm_rounds = calm_rounds + 1 if is_done else 0
        deadline = None if topology.resilver else deadline or time.monotonic() + _SETTLING_SECONDS
        is_stuck = not is_done and deadline and time.monotonic() > deadline
        if not now or not now.is_working or is_stuck:
            raise Problem(f"{leaf.name} did not get all its data.", try_next=advice)
    if topology.resilver_errors:
        raise Problem("The last resilver could not read all data.", try_next=advice)


def _is_replacing(topology: Topology, leaf: Vdev) -> bool:
    top = topology.top_of(leaf)
    return any(g.kind == "replacing" and leaf in g.leaves() for g in (top, *top.children))


def finish_replacing(pool: str, new: Vdev, old_disk: BlockDevice | None) -> list[Problem]:
    rack = observe_rack(pool)
    # A hot spare only stands in, until the disk that it stands in for is detached.
    is_spare = any(leaf.guid == new.guid and leaf.role == "spare" for leaf in rack.pool.leaves())
    if is_spare:
        member = rack.member(str(new.guid))
        for guid in plan.stand_ins(rack.pool.top_of(member), member):
            run(LOCAL, "zpool", "detach", pool, str(guid))
        rack = observe_rack(pool)
    return booting.retire(rack, rack.device(old_disk.path) if old_disk else None)


def detach(rack: Rack, leaf: Vdev) -> list[Problem]:
    disk = rack.disk_of(leaf)
    run(LOCAL, "zpool", "detach", rack.pool.name, str(leaf.guid))
    return booting.retire(observe_rack(rack.pool.name), disk)


def offline(rack: Rack, leaf: Vdev) -> None:
    run(LOCAL, "zpool", "offline", rack.pool.name, str(leaf.guid))
    booting.stop_swapping(rack.disk_of(leaf) if rack.system else None)


def online(rack: Rack, leaf: Vdev) -> list[Problem]:
    pool = rack.pool.name
    run(LOCAL, "zpool", "online", pool, str(leaf.guid))
    rack = observe_rack(pool)
    # zpool exits 0 even if the disk is not there.
    if not (now := rack.member(str(leaf.guid))).is_working:
        raise Problem(f"{leaf.name} is still {now.state.lower()}.", try_next="Is it plugged in?")
    disk = rack.disk_of(now)
    return booting.make_bootable(rack, disk) if disk and rack.esps_on(disk) else []
