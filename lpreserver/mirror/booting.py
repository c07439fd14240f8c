"""The ESP and the swap space of a disk that comes or goes. A data pool's have neither."""

from collections.abc import Callable
from pathlib import Path

from beadm import faults, mounting
from beadm.boot import esp as esps
from beadm.boot import roster
from beadm.model import System
from beadm.session import exclusive
from lpreserver.mirror.plan import check_leaving
from lpreserver.mirror.rack import Rack
from zfscore import disks, partitions
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.shell import LOCAL, run
from zfscore.tables import Tables


def make_bootable(rack: Rack, disk: BlockDevice) -> list[Problem]:
    """Does only what is still to do. Returns warnings."""
    if not rack.system or all(leaf.role != "data" for leaf in rack.leaves_on(disk)):
        return []
    if not disk.partitions(disks.ESP):
        raise Problem(
            f"{disk.path} is in the pool, but has no ESP to boot from.",
            try_next=f"Detach it, then: lpreserver zpool attach {rack.pool.name} {disk.path}",
        )
    esp = disk.partitions(disks.ESP)[0]
    with exclusive(rack.system.container.name) as system:
        if not esp.content:
            partitions.format_esp(esp.partition_uuid)
        warnings = roster.enrol(system, esp.partition_uuid)
        # Unplugging a disk with swap in use would bring the machine down.
        for swap in disk.partitions(disks.SWAP) if disk.transport != "usb" else []:
            _add_swap(system, swap)
    return warnings


def _add_swap(system: System, swap: BlockDevice) -> None:
    running = Tables(Path("/"))
    if any(path.resolve() == Path(swap.path) for path in running.swaps().values()):
        return
    # Plain swap would leak what an encrypted pool protects.
    is_encrypted = running.has_encrypted_swap() or system.container.is_encrypted
    if not is_encrypted and swap.content != "swap":
        partitions.format_swap(swap.partition_uuid)
    _edit_tables(system, lambda t: t.add_swap(swap.partition_uuid, is_encrypted=is_encrypted))


def _edit_tables(system: System, edit: Callable[[Tables], None]) -> None:
    # The running one last, since it tells a second run that nothing is left to do.
    for environment in sorted(system.environments, key=lambda e: e is system.running):
        if not faults.why_unmountable(environment):
            with mounting.opened(system, environment) as root:
                edit(Tables(root))


def bootable_esps(rack: Rack) -> list[str]:
    if not rack.system:
        return []
    with exclusive(rack.system.container.name) as system:
        return roster.bootable(system)


def stop_swapping(disk: BlockDevice | None) -> None:
    for partition in disk.partitions(disks.SWAP) if disk else []:
        for device in partition.with_descendants():
            if "[SWAP]" in device.mountpoints:
                run(LOCAL, "swapoff", device.path)
            if device.kind == "crypt":
                run(LOCAL, "systemd-cryptsetup", "detach", Path(device.path).name)


def retire(rack: Rack, disk: BlockDevice | None) -> list[Problem]:
    """For a disk that has left the pool; None if it is not connected. Returns warnings."""
    if not rack.system or rack.leaves_on(disk):
        return []
    # Of several disks that are away, there is no telling which ESP was whose.
    is_complete = all(leaf.guid in rack.devices for leaf in rack.pool.leaves())
    own = {Path(device.path) for device in disk.with_descendants()} if disk else set()

    def is_gone(swap: Path) -> bool:
        return swap.resolve() in own or (is_complete and not swap.exists())

    with exclusive(rack.system.container.name) as system:
        check_leaving(rack, disk, roster.bootable(system))
        absent = [uuid for uuid in system.esps if is_complete and not esps.is_present(uuid)]
        stop_swapping(disk)
        _edit_tables(system, lambda tables: tables.drop_swaps(is_gone))
        return roster.retire(system, [*rack.esps_on(disk), *absent])
