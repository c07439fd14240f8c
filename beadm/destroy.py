"""Destroying environments and their snapshots."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from beadm import changes, marks, mounting, records
from beadm.boot.publish import publish
from beadm.model import Environment, System
from beadm.observe import observe
from beadm.removal import Removal, plan_removal
from beadm.session import being_imported, claimed, reversible
from zfscore import holds, libzfs, lzc
from zfscore.errors import Problem, ZfsError, why_kept
from zfscore.listing import list_tree, origins_in
from zfscore.locks import locked


def plan(system: System, environment: Environment) -> Removal:
    history = list_tree([system.container.name])
    return plan_removal(system, environment, history, origins_in(system.pool))


def destroy(
    system: System, removal: Removal, *, unmount: bool = False, with_origin: bool = False
) -> list[Problem]:
    """Returns warnings. After a power cut the environment is out of the menu, but still listed."""
    environment = removal.environment
    with claimed(environment), idle_holds(removal.snapshots) as releasable:
        if where := next(
            filter(None, (system.mounted_at(d.name) for d in environment.datasets)), ""
        ):
            if not unmount:
                raise Problem(
                    f"Boot environment '{environment.name}' has not been destroyed",
                    f"It is mounted at {where}, where programs may be using it.",
                    f"First: beadm umount {environment.name}",
                )
            mounting.unmount(system, environment, force=False)
        with reversible(system) as undo:
            marks.set_marks(environment, {records.UNFINISHED: "destroy"}, undo)
            warnings = publish(system.container.name)
            for clone in removal.promotions:
                lzc.promote(clone)
        release(releasable)
        # After a promotion these are snapshots that were the environment's own.
        origins = [
            libzfs.get_properties(d.name, ["origin"]).get("origin") for d in environment.datasets
        ]
        for dataset in reversed(environment.datasets):
            _destroy_dataset(dataset.name, removal.snapshots)
    asked_for = [d.origin for d in environment.datasets if d.origin and with_origin]
    return warnings + _destroy_origins(filter(None, origins), asked_for)


def unique_changes(system: System, environment: Environment) -> list[str]:
    """Of an environment that somebody has worked in, the files that the running one lacks."""
    if not system.running or not environment.mark(records.BOOTED):
        return []
    try:
        return changes.changed_files(system, environment, system.running) or []
    except Problem:
        # It may be half destroyed already.
        return []


def clear_leftover(system: System, name: str, verb: str) -> System:
    """Destroys what an interrupted run of the same command has left."""
    leftover = system.find(name)
    if not leftover or leftover.mark(records.UNFINISHED) != verb:
        return system
    with being_imported(name):
        destroy(system, plan(system, leftover))
    return observe(system.container.name)


def _destroy_dataset(dataset: str, snapshots: list[str]) -> None:
    destroy_snapshots(name for name in snapshots if name.startswith(f"{dataset}@"))
    try:
        lzc.destroy(dataset)
    except ZfsError as error:
        # A schedule has taken one more since the plan was made.
        latecomers = list_tree([dataset], recursive=False)[dataset].snapshots
        if not latecomers:
            error.try_next = "When nothing uses it any more, run the command again."
            raise
        _destroy_dataset(dataset, [snapshot.name for snapshot in latecomers])


def _destroy_origins(origins: Iterable[str], asked_for: list[str]) -> list[Problem]:
    doomed = [*asked_for, *filter(is_automatic, origins)]
    return [
        Problem(f"The origin snapshot {name} stays", f"{why_kept(code).capitalize()}.")
        for name, code in lzc.destroy_snapshots(doomed).items()
        if name in asked_for or code != errno.EEXIST
    ]


def is_automatic(snapshot: str) -> bool:
    return bool(libzfs.get_properties(snapshot, [records.ORIGIN]))


def destroy_snapshots(snapshots: Iterable[str]) -> None:
    for name, code in lzc.destroy_snapshots(snapshots).items():
        raise Problem(f"{name} has not been destroyed", f"{why_kept(code).capitalize()}.")


def destroy_snapshot(system: System, environment: Environment, label: str) -> None:
    """From all of the environment's datasets, or from none."""
    snapshots = snapshots_named(environment, label)
    for clone, origin in origins_in(system.pool).items():
        if origin in snapshots:
            raise Problem(f"{origin} has not been destroyed", f"{clone} is a clone of it.")
    with idle_holds(snapshots) as releasable:
        release(releasable)
        destroy_snapshots(snapshots)


def snapshots_named(environment: Environment, label: str) -> list[str]:
    if found := list(filter(lzc.exists, (f"{d.name}@{label}" for d in environment.datasets))):
        return found
    raise Problem(
        f"Snapshot '{environment.name}@{label}' does not exist",
        try_next="List the snapshots with: beadm list -s",
    )


@contextmanager
def idle_holds(snapshots: Iterable[str]) -> Iterator[dict[str, list[str]]]:
    """The snapshots that lpreserver holds, by tag. Its runs are kept off them during the block."""
    held: dict[str, list[str]] = {}
    for snapshot in snapshots:
        for tag in lzc.holds(snapshot):
            if not holds.is_ours(tag):
                raise Problem(
                    "Nothing has been destroyed",
                    f"{snapshot} is held.",
                    f"If that hold is no longer needed: zfs release {tag} {snapshot}",
                )
            held.setdefault(tag, []).append(snapshot)
    with ExitStack() as stack:
        for tag, names in held.items():
            stack.enter_context(locked(holds.lock_for(tag), f"A replication of {names[0]}"))
        yield held


def release(held: dict[str, list[str]]) -> None:
    for tag, snapshots in held.items():
        lzc.release(snapshots, tag)
