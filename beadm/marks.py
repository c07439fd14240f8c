"""Changing what the pool says about environments."""

from collections.abc import Mapping
from contextlib import ExitStack

from beadm.model import Environment, System
from zfscore import libzfs
from zfscore.model import Dataset
from zfscore.shell import LOCAL, run


def set_marks(
    owner: Environment | Dataset, marks: Mapping[str, str], undo: ExitStack | None = None
) -> Dataset:
    """An empty value clears a mark. All change in one transaction. Returns the marked dataset."""
    dataset = owner.datasets[0] if isinstance(owner, Environment) else owner
    before = {key: dataset.local.get(key, "") for key in marks}
    if changed := {key: value for key, value in marks.items() if value != before[key]}:
        libzfs.set_properties(dataset.name, changed)
        if undo:
            undo.callback(libzfs.set_properties, dataset.name, {k: before[k] for k in changed})
    return dataset._replace(local={k: v for k, v in {**dataset.local, **marks}.items() if v})


def set_default(system: System, dataset: str, undo: ExitStack | None = None) -> None:
    before = system.pool_properties.get("bootfs", "")
    if dataset != before:
        run(LOCAL, "zpool", "set", f"bootfs={dataset}", system.pool)
        if undo:
            undo.callback(run, LOCAL, "zpool", "set", f"bootfs={before}", system.pool)


def self_mounting(system: System) -> list[str]:
    """The datasets that `zfs mount -a` would lay over another running environment."""
    datasets = (dataset for e in system.environments for dataset in e.datasets)
    return [dataset.name for dataset in datasets if dataset.properties.get("canmount") == "on"]


def stop_self_mounting(system: System) -> None:
    for dataset in self_mounting(system):
        libzfs.set_properties(dataset, {"canmount": "noauto"})
