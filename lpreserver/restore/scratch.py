"""Fetching one dataset for a short look, into a place that is destroyed afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager

from lpreserver.config.model import SCRATCH
from lpreserver.restore.moments import Moment
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import Archive
from zfscore import lzc
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.shell import LOCAL, options, run

_HIDDEN = {"canmount": "off", "mountpoint": "none", "volmode": "dev"}


@contextmanager
def scratch_in(parent: str, suffix: str = "") -> Iterator[str]:
    """An empty dataset. What a killed run has left there goes first."""
    scratch = f"{parent}/{SCRATCH}{suffix}"
    with locked(scratch, "A restore from a replica"):
        _remove(scratch)
        run(LOCAL, "zfs", "create", "-u", *options("-o", _HIDDEN), scratch)
        try:
            yield scratch
        finally:
            _remove(scratch)


def only_the_top(archive: Archive, moment: Moment | None, destination: str) -> Restoration:
    points = archive.points()
    if not points:
        raise Problem(f"{archive.backup.root} has no snapshot of this dataset.")
    state = archive.at(moment.pick(points, archive.backup.root) if moment else points[-1])
    if not state.members or not state.members[0].last:
        raise Problem(f"The replica has no usable record of {state.title}.")
    return Restoration(archive.backup, state, destination, lambda _: {}, with_history=not moment)


def _remove(scratch: str) -> None:
    if lzc.exists(scratch):
        run(LOCAL, "zfs", "destroy", "-r", scratch)
