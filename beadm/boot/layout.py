"""The disks that a pool lives on, and their ESPs."""

from collections.abc import Iterator

from zfscore import disks, pools
from zfscore.disks import BlockDevice
from zfscore.shell import LOCAL, run


def pool_disks(pool: str, all_disks: list[BlockDevice]) -> list[BlockDevice]:
    """Those that hold its data and are connected: no log, cache or spare."""
    top = pools.parse_devices(run(LOCAL, *pools.devices_command(pool)))[0]
    found = (disks.disk_holding(path, all_disks) for path in _leaves(top))
    return list({disk.path: disk for disk in found if disk}.values())


def _leaves(device: pools.Device) -> Iterator[str]:
    if not device.children:
        yield device.name
    for child in device.children:
        yield from _leaves(child)
