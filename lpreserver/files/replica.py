"""Opening a replica's snapshots here. The target's account cannot mount them."""

from collections.abc import Iterator
from contextlib import contextmanager

from lpreserver.config.model import Route
from lpreserver.files.shelf import Place, Shelf
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.connect import read_from
from lpreserver.replication.targets.link import Link
from lpreserver.restore import tree
from lpreserver.restore.fetch import fetch
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.moments import Moment
from lpreserver.restore.scratch import only_the_top, scratch_in
from zfscore import names
from zfscore.errors import Problem


@contextmanager
def replica_shelf(
    place: Place, route: Route, moment: Moment | None, watcher: Watcher, *, is_quiet: bool
) -> Iterator[Shelf]:
    """The path's dataset is fetched for the block: at `moment`, or with all its snapshots."""
    dataset = place.mount.source
    with Link(lambda: read_from(route)) as link:
        archive = tree.open_archive(link, route.root, dataset, with_children=False)
        if not route.login and not is_locked(replica := archive.replica_name()):
            yield Shelf(place, {dataset: replica})
            return
        with scratch_in(names.pool_of(dataset)) as scratch:
            job = only_the_top(archive, moment, f"{scratch}/files")
            tree.check_room(job)
            fetch(job, link, watcher, is_quiet=is_quiet)
            Keyring(tree.known_keys(job.state)).unlock({job.destination: dataset})
            if is_locked(job.destination):
                raise Problem(f"The replica of {dataset} is encrypted, and its key was not given.")
            yield Shelf(place, {dataset: job.destination})
