"""A rehearsal of a restore: one dataset at a time is fetched, and compared with the source."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from lpreserver.config.model import Route
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.link import Link
from lpreserver.restore import tree
from lpreserver.restore.fetch import fetch
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.moments import Moment
from lpreserver.restore.plan import Restoration
from lpreserver.restore.scratch import only_the_top, scratch_in
from lpreserver.restore.state import Archive
from lpreserver.verify.compare import Comparison
from zfscore import libzfs, mounts, names
from zfscore.errors import Problem
from zfscore.model import Dataset, Version
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, run
from zfscore.terminal import size_text

_DIFFERENCES_SHOWN = 5


class NotCompared(Problem):
    """Nothing is known to be wrong, and nothing was proved."""


class Drill:
    def __init__(self, route: Route, link: Link, watcher: Watcher) -> None:
        self._route, self._link, self._watcher = route, link, watcher
        self._keyring = Keyring()
        self.comparison = Comparison()

    def run(self, archive: Archive, dataset: Dataset, snapshot: Version) -> None:
        """`archive` is of that dataset alone."""
        pool, suffix = names.pool_of(dataset.name), f"-{self._route.id}"
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_in(self._route.scratch or pool, suffix))
            job = only_the_top(archive, Moment(snapshot.label, None), f"{scratch}/copy")
            self._check_room(job, scratch)
            if is_locked(dataset.name):
                fetch(job, self._link, self._watcher, is_quiet=True)
                raise NotCompared(
                    f"{dataset.name} was restored but not compared.", "It is locked here."
                )
            # The original is opened first, which keeps it from being pruned meanwhile.
            if dataset.is_volume:
                clone = stack.enter_context(scratch_in(pool, f"{suffix}-original")) + "/clone"
                libzfs.clone(snapshot.name, clone, {"readonly": "on"})
            else:
                original = _mounted(snapshot.name, stack)
            self._bring(job, dataset)
            if dataset.is_volume:
                differences = self._of_volumes(clone, job.destination)
            else:
                copy = _mounted(f"{job.destination}@{snapshot.label}", stack)
                differences = self.comparison.of_trees(original, copy)
            if found := list(islice(differences, _DIFFERENCES_SHOWN)):
                what = f"The restored {snapshot.name} differs from the source's."
                raise Problem(what, "\n".join(found), "Check both pools with: zpool status -v")

    def _check_room(self, job: Restoration, scratch: str) -> None:
        """A drill must not be what fills a pool."""
        free = int(libzfs.get_properties(scratch, ["available"])["available"])
        if (size := tree.check_room(job)) > free // 2:
            raise Problem(
                f"A drill of {job.state.top} needs {size_text(size)}.",
                f"That is over half of what is free in {names.parent_of(scratch)}.",
                "Give it another place with --scratch DATASET.",
            )

    def _bring(self, job: Restoration, dataset: Dataset) -> None:
        fetch(job, self._link, self._watcher, is_quiet=True)
        if is_locked(job.destination):
            self._keyring.secrets += set(tree.known_keys(job.state)) - set(self._keyring.secrets)
            self._keyring.unlock({job.destination: dataset.name})
        if is_locked(job.destination):
            why = "Its key is in no file on this machine, and was not typed."
            raise NotCompared(f"{dataset.name} was restored but not compared.", why)

    def _of_volumes(self, original: str, copy: str) -> Iterator[str]:
        devices = [Path("/dev/zvol", name) for name in (original, copy)]
        run(LOCAL, "udevadm", "wait", "--timeout=120", *map(str, devices))
        self.comparison.files += 1
        if not self.comparison.is_equal(*devices):
            yield "The volume has other contents."


def _mounted(snapshot: str, stack: ExitStack) -> Path:
    folder = stack.enter_context(scratch_folder())
    return stack.enter_context(mounts.mounted(snapshot, folder, "zfs", mounts.READ_ONLY))
