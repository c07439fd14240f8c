"""Returning an idle environment to its newest snapshot."""

from beadm import marks, records
from beadm.boot.publish import publish
from beadm.create import datasets_at
from beadm.model import Environment, System
from beadm.removal import check_idle
from beadm.session import claimed
from zfscore import lzc
from zfscore.errors import Problem
from zfscore.listing import list_tree


def plan_rollback(system: System, environment: Environment, label: str) -> list[str]:
    """The datasets to roll back."""
    instead = f"A clone loses nothing: beadm create -e {environment.name}@{label} NAME"
    try:
        check_idle(system, environment, "roll back")
    except Problem as problem:
        problem.try_next = instead
        raise
    if where := system.mounted_at(environment.dataset):
        unmount = f"First: beadm umount {environment.name}"
        raise Problem("Nothing was rolled back", f"It is mounted at {where}.", unmount)
    history = list_tree([environment.dataset])
    datasets = [dataset.name for dataset in datasets_at(environment, label)]
    for dataset in datasets:
        if (newest := history[dataset].snapshots[-1]).label != label:
            raise Problem("Nothing was rolled back", f"{newest.name} would be lost.", instead)
    return datasets


def roll_back(system: System, environment: Environment, label: str) -> list[Problem]:
    datasets = plan_rollback(system, environment, label)
    with claimed(environment):
        # Half of it rolled back is no system, so it leaves the menu meanwhile.
        top = marks.set_marks(environment, {records.UNFINISHED: "rollback", records.INVENTORY: ""})
        publish(system.container.name)
        for dataset in datasets:
            lzc.rollback(dataset, f"{dataset}@{label}")
        marks.set_marks(top, {records.UNFINISHED: ""})
    return publish(system.container.name)
