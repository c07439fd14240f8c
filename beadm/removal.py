"""What destroying an environment takes, and what forbids it."""

from collections.abc import Mapping
from typing import NamedTuple

from beadm.model import Environment, System
from zfscore import names
from zfscore.errors import Problem
from zfscore.model import Tree


class Removal(NamedTuple):
    environment: Environment
    # Clones that take over the snapshots on which they and other clones rest.
    promotions: list[str]
    # The snapshots that no clone takes over.
    snapshots: list[str]


def check_idle(system: System, environment: Environment, verb: str) -> None:
    roles = {
        "It is running.": environment is system.running,
        "It is the default; activate another first.": environment is system.default,
        "It is set to boot next; cancel that with: beadm activate -T": bool(environment.trial),
    }
    for reason, applies in roles.items():
        if applies:
            raise Problem(f"Cannot {verb} active boot environment", reason)


def plan_removal(
    system: System, environment: Environment, history: Tree, origins: Mapping[str, str]
) -> Removal:
    """`history` lists the container with its snapshots; `origins` has every clone of the pool."""
    check_idle(system, environment, "destroy")
    refusal = f"Boot environment '{environment.name}' has not been destroyed"
    heirs = {d.name for e in system.environments if e is not environment for d in e.datasets}
    removal = Removal(environment, [], [])
    for dataset in environment.datasets:
        snapshots = history[dataset.name].snapshots
        position = {snapshot.name: index for index, snapshot in enumerate(snapshots)}
        clones = [clone for clone, origin in origins.items() if origin in position]
        for stranger in sorted(set(clones) - heirs):
            raise Problem(
                refusal,
                f"{stranger} is a clone of {origins[stranger]}, and no other environment.",
                f"Destroy it, or make it independent with: zfs promote {stranger}",
            )
        inherited = 0
        if clones:
            # The clone of the newest snapshot takes all older ones, and their clones with them.
            heir = max(clones, key=lambda c: (position[origins[c]], c == system.root, c))
            inherited = position[origins[heir]] + 1
            for snapshot in snapshots[:inherited]:
                if history[heir].snapshot(snapshot.label):
                    raise Problem(
                        refusal,
                        f"{heir} must take over {snapshot.name}, but has a snapshot of that name.",
                        "Rename one of the two with `zfs rename`.",
                    )
            removal.promotions.append(heir)
        removal.snapshots.extend(snapshot.name for snapshot in snapshots[inherited:])
    return removal


def is_untouched(removal: Removal) -> bool:
    """Whether it holds nothing but what the suite made, so that it may go without a question."""
    labels = (snapshot.partition("@")[2] for snapshot in removal.snapshots)
    return (
        not removal.promotions
        and all(names.SCHEDULED_LABEL.fullmatch(label) for label in labels)
        and all(dataset.origin for dataset in removal.environment.datasets)
    )
