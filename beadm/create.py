"""Snapshots of an environment, and new environments cloned from them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from beadm import faults, marks, mounting, records
from beadm.boot.publish import Publisher, inspect
from beadm.destroy import snapshots_named
from beadm.model import Environment, System, check_new_name
from beadm.observe import including, observe_one
from beadm.session import reversible
from zfscore import libzfs, lzc, names
from zfscore.errors import Problem, ZfsError
from zfscore.listing import rows
from zfscore.model import Dataset
from zfscore.shell import LOCAL, run

# A clone shares its origin's key and geometry, and should not claim space a second time.
_NOT_CLONED = {
    *("encryption", "keyformat", "keylocation", "pbkdf2iters"),
    *("volsize", "volblocksize", "reservation", "refreservation"),
}


def take_snapshot(
    environment: Environment, label: str, properties: Mapping[str, str] = {}
) -> list[str]:
    """Of all its datasets, at one instant."""
    wanted = [f"{dataset.name}@{names.check_label(label)}" for dataset in environment.datasets]
    if taken := next(filter(lzc.exists, wanted), None):
        raise Problem(f"Snapshot '{taken}' already exists")
    if refused := lzc.snapshot(wanted, properties):
        lzc.destroy_snapshots(set(wanted) - refused.keys())
        name, code = next(iter(refused.items()))
        raise ZfsError(f"{name} was not created", code)
    return wanted


def unused_label(environment: Environment) -> str:
    for second in range(int(time.time()), 1 << 40):
        label = time.strftime("%Y-%m-%d-%H:%M:%S", time.localtime(second))
        if not any(lzc.exists(f"{dataset.name}@{label}") for dataset in environment.datasets):
            break
    return label


def portable_properties(system: System, environment: Environment) -> dict[str, dict[str, str]]:
    """What a copy of each dataset must be given, by the dataset's name below the environment."""
    command = ["zfs", "get", "-Hpr", "-t", "filesystem,volume", "-s", "local,received"]
    output = run(LOCAL, *command, "-o", "name,property,value", "all", environment.dataset)
    found: dict[str, list[str]] = defaultdict(list)
    for name, key, _ in rows(output, 3):
        if key not in _NOT_CLONED and not key.startswith(records.SUITE_PREFIXES):
            found[name].append(key)
    return {
        environment.suffix(dataset): _for_copy(system, dataset, found[dataset.name])
        for dataset in environment.datasets
    }


def _for_copy(system: System, dataset: Dataset, keys: list[str]) -> dict[str, str]:
    properties = libzfs.get_properties(dataset.name, keys)
    if "mountpoint" in properties:
        properties["mountpoint"] = system.mountpoint(dataset)
    if not dataset.is_volume:
        # It is not inherited, and with `on` the clone would be mounted over the running system.
        properties["canmount"] = "off" if properties.get("canmount") == "off" else "noauto"
    return properties


def datasets_at(source: Environment, label: str) -> list[Dataset]:
    """Those that existed when the snapshot was taken. All of them must have it."""
    snapshots = snapshots_named(source, label)
    txg = int(libzfs.get_properties(snapshots[0], ["createtxg"])["createtxg"])
    present = [d for d in source.datasets if f"{d.name}@{label}" in snapshots]
    for dataset in source.datasets:
        if dataset not in present and int(dataset.properties["createtxg"]) <= txg:
            raise Problem(
                f"Snapshot '{source.name}@{label}' is not a whole system",
                f"{dataset.name} belongs to the environment and has no snapshot of that name.",
            )
    return present


def create(
    system: System,
    name: str,
    source: Environment,
    label: str | None = None,
    properties: Mapping[str, str] = {},
) -> list[Problem]:
    """Clones `source` as it is now, or as it was at `label`. Returns warnings."""
    dataset = check_new_name(system, name, source)
    if reason := faults.why_unmountable(source):
        raise Problem(f"Boot environment '{source.name}' cannot be cloned", f"{reason}.")
    is_of_running = source is system.running and not label
    if is_of_running:
        source = inspect(source, Path("/"))
        system = including(system, [source])
    members = datasets_at(source, label) if label else source.datasets
    portable = portable_properties(system, source)
    finished = {records.UNFINISHED: source.mark(records.UNFINISHED)} | dict(properties)
    at_birth = finished | {"mountpoint": "/"}
    at_birth[records.INVENTORY] = source.inventory.encode() if source.inventory else ""
    if is_in_steps := len(members) > 1 or not is_of_running:
        at_birth[records.UNFINISHED] = "create"

    with reversible(system) as undo:
        label = label or _take_origin(source, undo)
        for member in members:
            suffix = source.suffix(member)
            settings = portable[suffix]
            if not suffix:
                settings |= {key: value for key, value in at_birth.items() if value}
            libzfs.clone(f"{member.name}@{label}", dataset + suffix, settings)
            undo.callback(lzc.destroy, dataset + suffix)
        system = observe_one(system, name)
        if is_in_steps:
            system = _finish(system, name, finished[records.UNFINISHED])
        with Publisher(system) as publisher:
            warnings = publisher.run()
        if reason := faults.why_unbootable(publisher.system, publisher.system.named(name)):
            warnings.append(
                Problem(f"'{name}' cannot boot, so it is not in the menu", f"{reason}.")
            )
        return warnings


def _take_origin(source: Environment, undo: ExitStack) -> str:
    label = unused_label(source)
    undo.callback(lzc.destroy_snapshots, take_snapshot(source, label, {records.ORIGIN: "yes"}))
    return label


def _finish(system: System, name: str, unfinished: str) -> System:
    """The clone of a snapshot may hold other kernels than its source does today."""
    clone = system.named(name)
    with mounting.opened(system, clone, even_unfinished=True) as root:
        inspect(clone, root)
    marks.set_marks(clone, {records.UNFINISHED: unfinished})
    return observe_one(system, name)
