"""The boot environments of a pool, as immutable values."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from beadm import records
from beadm.records import Inventory, Trial
from zfscore import names
from zfscore.errors import Problem
from zfscore.model import Dataset
from zfscore.mounts import Mount

# A name is one word of the kernel's command line.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}")


class Environment(NamedTuple):
    # The top dataset, then those below it, parents first.
    datasets: tuple[Dataset, ...]
    inventory: Inventory | None = None
    trial: Trial | None = None

    @property
    def dataset(self) -> str:
        return self.datasets[0].name

    @property
    def name(self) -> str:
        return names.leaf_of(self.dataset)

    @property
    def created(self) -> int:
        return int(self.datasets[0].properties["creation"])

    @property
    def age_order(self) -> tuple[int, int]:
        return self.created, int(self.datasets[0].properties["createtxg"])

    def mark(self, key: str) -> str:
        return self.datasets[0].local.get(key, "")

    def suffix(self, dataset: Dataset) -> str:
        return dataset.name.removeprefix(self.dataset)


class _Observed(NamedTuple):
    container: Dataset
    # Oldest first.
    environments: tuple[Environment, ...]
    pool_properties: Mapping[str, str]
    active_features: frozenset[str] = frozenset()
    # The dataset at /, if it is one of these environments.
    root: str | None = None
    mounts: tuple[Mount, ...] = ()
    # Names in the container that are taken by datasets which are no environments.
    other_names: frozenset[str] = frozenset()
    # The pool features that each older OpenZFS release, such as 2.2, knows.
    known_features: Mapping[str, frozenset[str]] = {}


# A subclass, because a named tuple itself has no room for cached values.
class System(_Observed):
    @property
    def pool(self) -> str:
        return names.pool_of(self.container.name)

    @property
    def is_set_up(self) -> bool:
        return records.FORMAT in self.container.local

    @property
    def esps(self) -> list[str]:
        return self.container.local.get(records.ESPS, "").split()

    @property
    def running(self) -> Environment | None:
        return self._at(self.root)

    @property
    def default(self) -> Environment | None:
        return self._at(self.pool_properties.get("bootfs"))

    @cached_property
    def on_trial(self) -> Environment | None:
        return next((e for e in self.environments if e.trial), None)

    def setting(self, key: str) -> int:
        text = self.container.local.get(key, "")
        return int(text) if text.isdecimal() else records.DEFAULT_SETTINGS[key]

    def find(self, name: str) -> Environment | None:
        return self._at(f"{self.container.name}/{name}")

    def named(self, name: str) -> Environment:
        if found := self.find(name.removeprefix(f"{self.container.name}/")):
            return found
        hint = f"To boot a snapshot: beadm create -e {name} NAME" if "@" in name else ""
        raise Problem(
            f"Boot environment '{name}' does not exist",
            try_next=hint or "List them with: beadm list",
        )

    def mountpoint(self, dataset: Dataset) -> str:
        """Where the dataset belongs in a booted system, wherever the pool is imported now."""
        path, altroot = dataset.properties.get("mountpoint", "none"), self.altroot
        return (path.removeprefix(altroot) or "/") if altroot else path

    @property
    def altroot(self) -> str:
        return self.pool_properties.get("altroot", "").rstrip("/")

    def mounted_at(self, dataset: str) -> str | None:
        if dataset == self.root:
            return "/"
        return next((m.path for m in self.mounts if m.source == dataset and m.is_whole), None)

    def _at(self, dataset: str | None) -> Environment | None:
        return self._by_dataset.get(dataset or "")

    @cached_property
    def _by_dataset(self) -> dict[str, Environment]:
        return {environment.dataset: environment for environment in self.environments}


def last_booted(environments: Iterable[Environment]) -> Environment | None:
    booted = [e for e in environments if e.mark(records.BOOTED).isdecimal()]
    return max(booted, key=lambda e: int(e.mark(records.BOOTED)), default=None)


def check_new_name(system: System, name: str, like: Environment | None = None) -> str:
    """Returns the new environment's dataset. `like` has the children that it will have."""
    dataset = f"{system.container.name}/{name}"
    suffixes = [like.suffix(d) for d in like.datasets] if like else [""]
    if not NAME.fullmatch(name) or not all(names.is_dataset(dataset + s) for s in suffixes):
        raise Problem(
            f"'{name[:80]}' is not a valid name for a boot environment",
            "Use at most 64 letters, digits and - _ . : and do not start with - . or :",
        )
    if system.find(name):
        raise Problem(f"Boot environment '{name}' already exists")
    if name in system.other_names:
        raise Problem(f"The dataset {dataset} already exists", "It is not a boot environment.")
    return dataset
