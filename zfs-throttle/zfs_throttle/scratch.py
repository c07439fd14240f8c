"""A dataset to measure on, which is gone afterwards."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from zfscore.errors import Problem
from zfscore.listing import list_tree, no_such_dataset
from zfscore.locks import locked
from zfscore.pools import read_pool
from zfscore.shell import LOCAL, options, run
from zfscore.terminal import size_text

_FOLDER = "/run/zfs-throttle"
_MARK = "zfs-throttle:scratch"
# What is written must reach the disks whole, and by the usual way.
_PROPERTIES = {_MARK: "1", "compression": "off", "dedup": "off", "copies": "1", "sync": "standard"}


def room_in(pool: str) -> int:
    """Half of the free space, so that a measurement never fills the pool."""
    tree = list_tree([pool], ["available"], recursive=False, history=False)
    if pool not in tree:
        raise no_such_dataset(pool)
    return int(tree[pool].properties["available"]) // 2


def too_little_room(pool: str, needs: int, room: int) -> Problem:
    why = f"That takes {size_text(2 * needs)} of free space, and it has {size_text(2 * room)}."
    return Problem(f"{pool} has too little room to be measured.", why)


@contextmanager
def scratch(pool: str, record_sizes: Mapping[str, int], needs: int) -> Iterator[Path]:
    """Gives a folder that has a dataset for each name."""
    top = f"{pool}/zfs-throttle-scratch"
    # The clean-up, and that of the parameters, must run however this is asked to end.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with locked("zfs-throttle", "zfs-throttle"):
        if read_pool(pool).properties["readonly"] == "on":
            raise Problem(f"{pool} is imported read-only, so it cannot be measured.")
        _remove(top)
        if needs > (room := room_in(pool)):
            raise too_little_room(pool, needs, room)
        mounting = {"mountpoint": _FOLDER, "canmount": "off", "readonly": "off"}
        run(LOCAL, "zfs", "create", *options("-o", _PROPERTIES | mounting), top)
        try:
            for name, size in record_sizes.items():
                run(LOCAL, "zfs", "create", "-o", f"recordsize={size}", f"{top}/{name}")
            # A pool that was imported with an altroot puts that in front.
            yield Path(run(LOCAL, "zfs", "list", "-Ho", "mountpoint", top).removesuffix("\n"))
        finally:
            _remove(top)


def _remove(top: str) -> None:
    if found := list_tree([top], [_MARK], recursive=False, history=False):
        if _MARK not in found[top].local:
            raise Problem(f"{top} exists, and is not from zfs-throttle.", try_next="Rename it.")
        run(LOCAL, "zfs", "destroy", "-r", top)
