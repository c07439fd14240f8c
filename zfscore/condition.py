"""How healthy and how full the pools are, read without starting a program."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zfscore import libzfs, lzc
from zfscore.errors import Problem
from zfscore.units import percent_full
from zfscore.vdevs import Topology, read_topology

_KSTATS = Path("/proc/spl/kstat/zfs")


class Condition(NamedTuple):
    # As `zpool list` words it.
    state: str
    # None while the pool is suspended, when every question to it would hang.
    topology: Topology | None = None
    created: int = 0
    # In percent: what its disks hold, as `zpool list` has it, and what datasets could still take.
    capacity: int = 0
    room: int = 100


def pool_states() -> dict[str, str]:
    """Of every imported pool. This never waits for a disk."""
    states = {}
    for file in sorted(_KSTATS.glob("*/state")):
        with suppress(OSError):
            states[file.parent.name] = file.read_text().strip()
    return {pool: state for pool, state in states.items() if not pool.startswith("$")}


def check_not_suspended(pool: str) -> None:
    if pool_states().get(pool) == "SUSPENDED":
        raise Problem(
            f"The pool {pool} is suspended.",
            "It has lost too many disks.",
            f"Reconnect them, and run: zpool clear {pool}",
        )


def read_conditions() -> dict[str, Condition]:
    found = {}
    for pool, state in pool_states().items():
        try:
            found[pool] = Condition(state) if state == "SUSPENDED" else _read(pool, state)
        except (Problem, KeyError) as error:
            # It may have been exported meanwhile.
            if (state := pool_states().get(pool, "")) == "ONLINE" and lzc.exists(pool):
                raise Problem(f"The pool {pool} cannot be read.", str(error)) from None
            if state not in ("", "ONLINE", "TRANSITIONING"):
                found[pool] = Condition(state)
    return found


def _read(pool: str, state: str) -> Condition:
    topology = read_topology(pool)
    holders = [top for top in topology.tops if top.role in ("data", "special", "dedup")]
    held, size = sum(top.allocated for top in holders), sum(top.size for top in holders)
    keys = ["creation", "used", "available"]
    created, used, available = map(int, libzfs.get_properties(pool, keys).values())
    room = 100 - percent_full(used, available)
    return Condition(state, topology, created, percent_full(held, size - held), room)
