"""A pool on a disk that comes and goes. It is imported only while it is in use."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from lpreserver import log, store
from lpreserver.config.model import Route
from lpreserver.replication.targets.local import LocalTarget
from zfscore import lzc, pools
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.names import pool_of
from zfscore.shell import LOCAL, attempt, run
from zfscore.vdevs import read_topology

# It also tells a pool that a killed run has left imported from one that the admin is using.
_ALTROOT = str(store.VOLATILE / "plugged")


def plugged_guid(route: Route) -> str | None:
    """Not by name, or anybody's disk of that name would get a copy of the data."""
    return next((guid for guid in route.pools if Path("/dev/disk/by-uuid", guid).exists()), None)


class RemovableTarget(LocalTarget):
    def __init__(self, route: Route, *, is_judged: bool) -> None:
        super().__init__()
        self._is_judged = is_judged
        self._route, self._pool = route, pool_of(route.remote)

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            undo.enter_context(locked(f"plug-{self._pool}"))
            if not lzc.exists(self._pool):
                self._import()
            properties = pools.read_pool(self._pool).properties
            if properties["guid"] not in self._route.pools:
                raise self._unknown(f"The pool {self._pool} is not one of this target's disks.")
            if properties.get("altroot") == _ALTROOT:
                undo.callback(self._export)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._undo:
            # The export wipes the counts of errors, before any health check could see them.
            if self._is_judged and (ailments := read_topology(self._pool).ailments()):
                raise Problem(f"The pool {self._pool} is ailing.", " ".join(ailments.values()))

    def _import(self) -> None:
        if not (guid := plugged_guid(self._route)):
            raise self._unknown(f"The disk with {self._pool} is not plugged in.")
        run(LOCAL, "zpool", "import", "-N", "-R", _ALTROOT, guid)
        # Only a key in a file can be loaded here. A run that needs another says so.
        root = attempt(["zfs", "get", "-Ho", "value", "encryptionroot", self._route.remote])
        if root.output.strip() not in ("", "-"):
            attempt(["zfs", "load-key", root.output.strip()])

    def _export(self) -> None:
        run(LOCAL, "zpool", "export", self._pool)
        log.info(f"{self._pool} is exported, and can be unplugged")

    def _unknown(self, what: str) -> Problem:
        return Problem(what, "", "To use a new disk, import its pool and add the target again.")
