"""The pool comment by which a restore that was cut is known, without importing the pool."""

import re
import zlib
from typing import NamedTuple

from pc_sysinstall.config.model import Config
from pc_sysinstall.plan.layout import Layout
from zfscore.partitions import MIB

_FORM = re.compile(r"(restoring|refitting) 1([0-9a-f]{16})([0-9a-f]{4})")


class Marker(NamedTuple):
    # Whether all datasets are in place, so that only the system is left to adapt.
    has_data: bool
    # Of the snapshot that is being restored.
    guid: int
    # A checksum of what else must be the same for a restore to carry on.
    setting: int

    def __str__(self) -> str:
        stage = "refitting" if self.has_data else "restoring"
        return f"{stage} 1{self.guid:016x}{self.setting:04x}"


def read_marker(comment: str) -> Marker | None:
    found = _FORM.fullmatch(comment)
    return found and Marker(found[1] == "refitting", int(found[2], 16), int(found[3], 16))


def setting_of(config: Config, layout: Layout) -> int:
    """Without the disks' names, which may change with a restart."""
    shape = [word if isinstance(word, str) else word.position for word in layout.pools[0].vdevs]
    source = config.restore and (config.restore.dataset, config.restore.with_history)
    return zlib.crc32(repr((shape, config.hostname, config.ashift, source)).encode()) & 0xFFFF


def is_laid_out(layout: Layout, pool_guid: str) -> bool:
    for disk, planned in layout.disks.values():
        present = sorted(disk.children, key=lambda partition: partition.start)
        if [(p.partition_type, p.size // MIB) for p in present] != [p[:2] for p in planned]:
            return False
    members = {p.uuid for plan in layout.disks.values() for p in plan.disk.children}
    return pool_guid in members
