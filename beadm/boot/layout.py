"""The disks that a pool lives on."""

from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.vdevs import read_topology


def pool_disks(pool: str, all_disks: list[BlockDevice]) -> list[BlockDevice]:
    """Those that hold its data and are connected: no log, cache or spare."""
    leaves = [leaf for leaf in read_topology(pool).leaves() if leaf.role == "data"]
    found = (disks.disk_holding(leaf.name, all_disks) for leaf in leaves)
    return list({disk.path: disk for disk in found if disk}.values())
