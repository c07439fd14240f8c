"""What the agent does for a key that is confined to one dataset. It checks every operation."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from lpreserver import log
from lpreserver.replication import stamps
from lpreserver.replication.state import FULL_RIGHTS, GUARDS
from lpreserver.replication.targets.base import Delivery, Inventory, Listing
from lpreserver.replication.targets.local import LocalTarget
from zfscore import delegation, libzfs
from zfscore.errors import Problem
from zfscore.names import dataset_of, is_within, parent_of, pool_of

# None of these can get anything mounted, shared or opened.
_HARMLESS = {*GUARDS.items(), ("canmount", "noauto"), ("encryption", "off")}
# The server's own jobs read these too: an empty owner would make a replica fair game for pruning.
_STAMPS = {
    stamps.OWNER: "1 [0-9a-f]+ .+",
    stamps.STAMP: "1 [0-9]+ [a-z]+ [a-z]+",
    stamps.SOURCE_NAME: ".+",
    stamps.RECORDED: "[0-9]+ .+",
    stamps.ADOPTED: "[0-9]+",
    stamps.CONTINUED: "[0-9]+",
}
_CLAIM = re.compile(f"{stamps.claim_key('')}[0-9a-f]+")
# Properties count against no quota, so a record is held to about 1 MiB.
RECORD_KEY = re.compile(f"{stamps.RECORD}(:(1[01][0-9]|[1-9]?[0-9]))?")
_LONGEST_STAMP = 400

Changes = Mapping[str, Mapping[str, str]]


def refusal(what: str, why: str) -> Problem:
    log.warning(f"refused: {what}")
    return Problem(f"The server refuses to {what}.", why)


class ConfinedTarget(LocalTarget):
    """The client's replicas are below `home`. That dataset itself belongs to the server."""

    granted = FULL_RIGHTS

    def __init__(self, home: str) -> None:
        super().__init__()
        self.home = home
        found = libzfs.get_properties(home, ["guid", "mountpoint", "volmode"])
        self.guid = found["guid"]
        if (found.get("mountpoint"), found.get("volmode")) != ("none", "none"):
            raise Problem(
                f"A client's data in {home} could get mounted or opened.",
                try_next=f"On the server, run: zfs set mountpoint=none volmode=none '{home}'",
            )

    def _below(self, *names: str | None) -> None:
        for name in filter(None, names):
            if not is_within(parent_of(dataset_of(name)), self.home):
                raise refusal(f"reach {name}", f"This key is confined to REMOTEDS {self.home}.")

    def _check_properties(self, name: str, properties: Mapping[str, str]) -> None:
        if name != self.home:
            self._below(name)
        for key, value in properties.items():
            if name == self.home:
                is_allowed = bool(_CLAIM.fullmatch(key)) and len(value) <= _LONGEST_STAMP
            elif key in _STAMPS:
                is_short = len(value) <= _LONGEST_STAMP
                is_allowed = (
                    "@" not in name and is_short and bool(re.fullmatch(_STAMPS[key], value))
                )
            else:
                is_allowed = (key, value) in _HARMLESS or bool(RECORD_KEY.fullmatch(key))
            if not is_allowed:
                raise refusal(f"set {key} on {name}", "A confined key sets only the suite's own.")

    def listing(self, root: str, only: Sequence[str] = ()) -> Listing:
        self._below(root, *only)
        found, rights = super().listing(root, only), self.granted
        if found.delegation:
            groups = self.groups.split()
            rights &= delegation.rights_below(parent_of(root), found.delegation, self.user, groups)
        # The real listing names other accounts, and rights that this key is denied.
        return found._replace(delegation=delegation.written(parent_of(root), rights))

    def inventory(self, root: str) -> Inventory:
        is_inside = is_within(parent_of(root), self.home)
        return super().inventory(root) if is_inside else Inventory("", "", "", "")

    def replicas(self) -> list[str]:
        return [name for name in super().replicas() if is_within(parent_of(name), self.home)]

    def pool_properties(self, pool: str) -> str:
        lines = super().pool_properties(pool_of(self.home)).splitlines(keepends=True)
        return "".join(line for line in lines if line.startswith("feature@"))

    def read_values(self, name: str, keys: Sequence[str]) -> list[str]:
        self._below(name)
        return super().read_values(name, keys)

    def send_to(self, fd: int, snapshot: str, base: str | None, flags: int, *at: int) -> None:
        self._below(snapshot, base)
        super().send_to(fd, snapshot, base, flags, *at)

    def read_back(self, snapshots: Sequence[str], flags: int) -> dict[str, str]:
        self._below(*snapshots)
        return super().read_back(snapshots, flags)

    def admitted(self, delivery: Delivery, head: bytes | None) -> AbstractContextManager[None]:
        self._below(delivery.snapshot, delivery.origin)
        self._check_properties(dataset_of(delivery.snapshot), delivery.properties)
        return super().admitted(delivery, head)

    def abort_receive(self, dataset: str) -> None:
        self._below(dataset)
        super().abort_receive(dataset)

    def create(self, dataset: str, properties: Mapping[str, str]) -> None:
        self._below(dataset)
        self._check_properties(dataset, properties)
        super().create(dataset, properties)

    def set_properties(self, changes: Changes) -> None:
        for name, properties in changes.items():
            self._check_properties(name, properties)
        super().set_properties(self._vetted(changes))

    def _vetted(self, changes: Changes) -> Changes:
        return changes

    def clear_property(self, dataset: str, key: str) -> None:
        if dataset != self.home or not _CLAIM.fullmatch(key):
            raise refusal(f"clear {key} on {dataset}", "A confined key clears only its claims.")
        super().clear_property(dataset, key)

    def rename(self, dataset: str, new_name: str) -> None:
        self._below(dataset, new_name)
        super().rename(dataset, new_name)

    def promote(self, dataset: str) -> None:
        self._below(dataset)
        self._below(libzfs.get_properties(dataset, ["origin"]).get("origin"))
        super().promote(dataset)

    def rollback(self, snapshot: str) -> None:
        self._below(snapshot)
        super().rollback(snapshot)

    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        self._below(*snapshots)
        return super().destroy_snapshots(snapshots)

    def destroy(self, dataset: str) -> None:
        self._below(dataset)
        super().destroy(dataset)

    def write_properties_file(self, root: str, text: str) -> None:
        """Writes nothing: the account's home is outside the client's dataset and quota."""
