"""Which kernels an ESP gets, when it cannot hold them all."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from beadm import faults, records
from beadm.model import Environment, System
from beadm.records import Blob, Kernel
from zfscore.errors import Problem

# FAT's largest cluster.
_CLUSTER = 64 << 10


class DefaultUnbootable(Problem):
    pass


class Selection(NamedTuple):
    # The kernels of each environment in the menu, newest first, by the environment's name.
    kernels: dict[str, list[Kernel]]
    crowded_out: list[str]

    @property
    def blobs(self) -> set[Blob]:
        return {blob for kernels in self.kernels.values() for k in kernels for blob in k.blobs}


def space_for(blobs: Iterable[Blob]) -> int:
    return sum(-(-blob.size // _CLUSTER) * _CLUSTER for blob in blobs)


def checked_default(system: System) -> Environment:
    if not system.default:
        raise Problem(
            "The boot menu was left as it was",
            f"The bootfs property of {system.pool} names no boot environment.",
            "Choose the default with: beadm activate NAME",
        )
    if reason := faults.why_unbootable(system, system.default):
        raise DefaultUnbootable(
            "The boot menu was left as it was",
            f"The default environment '{system.default.name}' cannot boot: {reason}.",
            "Repair it with `beadm doctor --fix`, or activate another.",
        )
    return system.default


def select(system: System, capacity: int, in_use: Collection[Blob] = ()) -> Selection:
    """`in_use` is what the ESP's present menu boots: that stays until the new one is in place."""
    vital = [checked_default(system)]
    if system.on_trial and not faults.why_unbootable(system, system.on_trial):
        vital.append(system.on_trial)
    offered = [e for e in reversed(system.environments) if faults.is_offered(system, e)]
    usable = {e.name: faults.usable_kernels(system, e) for e in [*vital, *offered]}

    chosen = {e.name: usable[e.name][:1] for e in vital}
    blobs = {*in_use, *(blob for kernels in chosen.values() for blob in kernels[0].blobs)}
    free = capacity - space_for(blobs)
    if free < 0:
        raise no_room(-free)

    running, fallback = system.running, faults.fallback_of(system)
    proven = [e for e in offered if e is running] + [e for e in offered if e is fallback]
    others = sorted(offered, key=lambda e: bool(e.mark(records.AUTOMATIC)))
    wishes = [(e.name, usable[e.name][0]) for e in proven]
    wishes += [(vital[0].name, kernel) for kernel in usable[vital[0].name][1:2]]
    wishes += [(e.name, usable[e.name][0]) for e in others]
    wishes += [(e.name, kernel) for e in others for kernel in usable[e.name][1:]]
    for name, kernel in wishes:
        cost = space_for(set(kernel.blobs) - blobs)
        if kernel not in chosen.get(name, []) and cost <= free:
            chosen.setdefault(name, []).append(kernel)
            blobs.update(kernel.blobs)
            free -= cost
    return Selection(
        {name: [k for k in usable[name] if k in kernels] for name, kernels in chosen.items()},
        [e.name for e in offered if e.name not in chosen],
    )


def no_room(shortfall: int) -> Problem:
    return Problem(
        "The boot menu was left as it was",
        f"An ESP is {-(-shortfall // (1 << 20))} MiB short of room for the kernels that must "
        "stay bootable: the default's, old and new, and that of a trial.",
        "Remove other files from the ESP, or cancel the trial with: beadm activate -T",
    )
