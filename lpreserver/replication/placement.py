"""Where a new replica goes, and with which properties."""

import shlex
from collections.abc import Collection
from typing import NamedTuple

from lpreserver.replication import stamps
from lpreserver.replication.pairing import Pairs, free_name, placeholders
from lpreserver.replication.stamps import Stamp, stamp_of
from lpreserver.replication.state import GUARDS, Remote, Source
from lpreserver.replication.steps import Transfer
from zfscore.errors import Problem
from zfscore.model import Dataset
from zfscore.names import leaf_of, parent_of


class Site(NamedTuple):
    """A place for children: the start of their names, and the encryption that they inherit."""

    prefix: str
    encrypted: bool
    locked: bool


def _site_in(dataset: Dataset) -> Site:
    return Site(f"{dataset.name}/", dataset.is_encrypted, dataset.is_locked)


class Placement:
    def __init__(
        self, source: Source, remote: Remote, pairs: Pairs, freed: Collection[str]
    ) -> None:
        self._source = source
        self._remote = remote
        self._paired = {replica.name for replica in pairs.values()}
        self._freed = freed
        self._taken = set(remote.tree) - set(freed)
        self._placeholders = placeholders(remote)
        self._sites = {name: _site_in(replica) for name, replica in pairs.items()}
        self._shelters: dict[str, Site] = {}
        # The placeholders that have turned out to be needed; the planner takes them from here.
        self.needed: list[Transfer] = []

    def obstacle(self, name: str) -> Dataset | None:
        """What stands at `name` that may be someone's data, or a sign of a mistake."""
        occupant = self._remote.tree.get(name)
        if not occupant or name in self._paired or name in self._freed:
            return None
        stamp = stamp_of(occupant)
        return None if stamp and stamp.role in ("aside", "placeholder") else occupant

    def has_site(self, dataset: str) -> bool:
        return dataset in self._sites

    def forget(self, dataset: str) -> None:
        """Takes back `place`, for a replica that cannot be made after all."""
        self._sites.pop(dataset, None)

    def wanted_name(self, dataset: Dataset) -> str:
        return self._wanted(dataset)[0]

    def place(self, dataset: Dataset, large: bool, origin: str | None, shelter: bool) -> Transfer:
        """Reserves a name for a new replica, and returns its transfer without the steps."""
        wanted, site = self._wanted(dataset)
        if shelter:
            site = self._shelter(site)
            wanted = site.prefix + leaf_of(dataset.name)
        encryption = {} if dataset.is_encrypted or origin else self._for_plaintext(dataset, site)
        name = self._reserve(wanted)
        if dataset.is_encrypted:
            self._sites[dataset.name] = Site(f"{name}/", encrypted=True, locked=True)
        else:
            encrypted = self._remote.container.is_encrypted
            self._sites[dataset.name] = Site(f"{name}/", encrypted, locked=False)
        stamp = Stamp(dataset.guid, "live", large)
        properties = self._properties(name, stamp, dataset.is_volume) | encryption
        properties[stamps.SOURCE_NAME] = dataset.name
        return Transfer(dataset, name, (), large, True, properties, origin)

    def _properties(self, name: str, stamp: Stamp, is_volume: bool) -> dict[str, str]:
        """What keeps a new replica from being mounted or opened, as far as the rights allow."""
        guards = {"volmode": "none"} if is_volume else {"canmount": "noauto"}
        marks = {stamps.STAMP: str(stamp)}
        if parent_of(name) == self._remote.container.name:
            marks[stamps.OWNER] = str(self._source.owner)
            guards |= {k: v for k, v in GUARDS.items() if not (is_volume and k == "mountpoint")}
        return marks | {key: value for key, value in guards.items() if key in self._remote.rights}

    def _wanted(self, dataset: Dataset) -> tuple[str, Site]:
        if dataset.name == self._source.scope.top:
            return self._remote.root, _site_in(self._remote.container)
        site = self._site(self._source.tree[parent_of(dataset.name)])
        return site.prefix + leaf_of(dataset.name), site

    def _site(self, dataset: Dataset) -> Site:
        if dataset.name not in self._sites:
            existing = self._placeholders.get(dataset.guid)
            self._sites[dataset.name] = (
                _site_in(existing) if existing else self._stand_in(dataset, *self._wanted(dataset))
            )
        return self._sites[dataset.name]

    def _shelter(self, site: Site) -> Site:
        """An empty parent: ZFS refuses a clone without large blocks below a dataset with them."""
        if site.prefix not in self._shelters:
            nobody, name = Dataset("", 0), site.prefix + "clones"
            existing = self._remote.tree.get(name)
            reusable = existing and stamp_of(existing) == Stamp(0, "placeholder", True)
            self._shelters[site.prefix] = (
                _site_in(existing) if existing and reusable else self._stand_in(nobody, name, site)
            )
        return self._shelters[site.prefix]

    def _stand_in(self, dataset: Dataset, wanted: str, site: Site) -> Site:
        if site.locked and "encryption" not in self._remote.rights:
            if wanted == self._remote.root:
                raise self._key_needed(site)
            # No dataset can be made here, but raw streams need no key: join the names instead.
            return site._replace(prefix=f"{wanted}_")
        name = self._reserve(wanted)
        properties = self._properties(name, Stamp(dataset.guid, "placeholder", True), False)
        if site.locked:
            properties["encryption"] = "off"
        self.needed.append(Transfer(dataset, name, (), creates=True, properties=properties))
        return Site(f"{name}/", site.encrypted and not site.locked, locked=False)

    def _for_plaintext(self, dataset: Dataset, site: Site) -> dict[str, str]:
        if not self._remote.container.is_encrypted:
            return {"encryption": "off"} if site.encrypted else {}
        if site.locked:
            raise self._key_needed(site)
        if not site.encrypted:
            raise Problem(
                f"{dataset.name} was not sent.",
                f"It would lie as plain text inside the encrypted {self._remote.container.name}.",
                "Encrypt or exclude it, or give it a target of its own.",
            )
        return {}

    def _key_needed(self, site: Site) -> Problem:
        parent = parent_of(site.prefix + "x")
        return Problem(
            f"Nothing unencrypted can be received below {parent}.",
            "Its key is not loaded on the target.",
            f"There, run: zfs load-key {shlex.quote(parent)}",
        )

    def _reserve(self, wanted: str) -> str:
        root, staging = self._remote.root, stamps.staging(self._remote.root)
        if wanted == root and root in self._taken:
            # With the right to rename, the new root later swaps places with the old one.
            can_swap = "rename" in self._remote.rights and staging not in self._taken
            wanted = staging if can_swap else f"{root}/{leaf_of(self._source.scope.top)}"
        name = free_name(wanted, self._taken)
        self._taken.add(name)
        return name
