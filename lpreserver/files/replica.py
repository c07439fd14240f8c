"""Opening a replica's snapshots here. The target's account cannot mount them."""

from collections.abc import Iterator
from contextlib import contextmanager

from lpreserver.config.model import SCRATCH, Route
from lpreserver.files.shelf import Place, Shelf
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.connect import connect_plainly
from lpreserver.restore import tree
from lpreserver.restore.fetch import Link, fetch
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.moments import Moment
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import Archive
from zfscore import lzc, names
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.shell import LOCAL, options, run

_HIDDEN = {"canmount": "off", "mountpoint": "none"}


@contextmanager
def replica_shelf(
    place: Place, route: Route, moment: Moment | None, watcher: Watcher, *, is_quiet: bool
) -> Iterator[Shelf]:
    """The path's dataset is fetched for the block: at `moment`, or with all its snapshots."""
    dataset = place.mount.source
    scratch = f"{names.pool_of(dataset)}/{SCRATCH}"
    with (
        locked(scratch, "A restore from a replica"),
        Link(lambda: connect_plainly(route.login)) as link,
    ):
        archive = tree.open_archive(link, route.root, dataset, with_children=False)
        if not route.login and not is_locked(replica := archive.replica_name()):
            yield Shelf(place, {dataset: replica})
            return
        job = _only_the_top(archive, moment, f"{scratch}/files")
        _remove(scratch)
        run(LOCAL, "zfs", "create", "-u", *options("-o", _HIDDEN), scratch)
        try:
            tree.check_room(job)
            fetch(job, link, watcher, is_quiet=is_quiet)
            Keyring(tree.known_keys(job.state)).unlock({job.destination: dataset})
            if is_locked(job.destination):
                raise Problem(f"The replica of {dataset} is encrypted, and its key was not given.")
            yield Shelf(place, {dataset: job.destination})
        finally:
            _remove(scratch)


def _only_the_top(archive: Archive, moment: Moment | None, destination: str) -> Restoration:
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
