"""The original's mark on the newest replicated snapshot, which other programs look for."""

from zfscore import libzfs
from zfscore.listing import snapshot_values
from zfscore.model import Dataset, Version

PROPERTY = "backup:lpreserver"
_LATEST, _RESET = "LATEST", " "


def mark(top: Dataset, replicated: Version) -> None:
    if replicated not in top.snapshots:
        return
    if libzfs.get_properties(replicated.name, [PROPERTY]).get(PROPERTY) == _LATEST:
        return
    values = snapshot_values([top.name], PROPERTY)
    marked = {name for name, value in values.items() if value == _LATEST}
    older = {snapshot.name for snapshot in top.snapshots if snapshot.txg < replicated.txg}
    if marked - older:
        return  # Another target is further ahead.
    for name in marked:
        libzfs.set_properties(name, {PROPERTY: _RESET})
    libzfs.set_properties(replicated.name, {PROPERTY: _LATEST})
