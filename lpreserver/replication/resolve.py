"""Settling conflicts and starting afresh, as the admin has decided."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lpreserver.config.edit import editing
from lpreserver.config.model import Route
from lpreserver.replication import explain, stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import pair
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.removal import plan_removal, remove
from lpreserver.replication.sides import Sides
from lpreserver.replication.steps import Conflict
from lpreserver.retention import stamped
from zfscore.errors import Problem
from zfscore.model import Dataset, Version
from zfscore.names import is_within


class Decision(NamedTuple):
    """What it would cost, and how to carry it out. Nothing has been changed yet."""

    lost_datasets: list[Dataset]
    lost_snapshots: list[Version]
    actions: list[Callable[[], None]]
    # For the replication that follows.
    exceptions: Exceptions = Exceptions()


def find_conflicts(sides: Sides, below: str) -> list[Conflict]:
    plan = plan_replication(sides.source, sides.remote, Exceptions())
    # A clash comes last: settling a divergence often settles it too.
    found = {c.dataset.name: c for c in [*plan.conflicts, *plan.doubts.values()]}
    return [conflict for name, conflict in sorted(found.items()) if is_within(name, below)]


def keep_aside(route: Route, sides: Sides, conflicts: list[Conflict]) -> Decision:
    """Retires each replica. Its successor starts as a clone of their last common snapshot."""
    for conflict in conflicts:
        if conflict.replica.name == route.root and conflict.replica.is_volume:
            raise Problem(
                f"{route.root} cannot be kept aside in place, because it is a volume.",
                try_next=f"Start a new replica beside it with: {explain.command(route, 'init')}",
            )
    return Decision([], [], [partial(sides.target.set_properties, aside_stamps(conflicts))])


def aside_stamps(conflicts: list[Conflict]) -> dict[str, dict[str, str]]:
    changes = {}
    for conflict in conflicts:
        stamp = stamps.Stamp(
            conflict.dataset.guid if conflict.snapshot else 0,
            "aside",
            stamps.takes_large_blocks(conflict.replica),
        )
        changes[conflict.replica.name] = {stamps.STAMP: str(stamp)}
    return changes


def discard(route: Route, sides: Sides, conflicts: list[Conflict]) -> Decision:
    source, remote, target = sides
    related = [conflict for conflict in conflicts if conflict.snapshot]
    unrelated = [conflict.replica.name for conflict in conflicts if not conflict.snapshot]
    for conflict in related:
        if conflict.kind == "clash":
            raise explain.conflict_problem(route, conflict)

    doomed = {name for name in remote.tree if any(is_within(name, top) for top in unrelated)}
    paired = {replica.name for replica in pair(source, remote, History(source.tree)).values()}
    removal = plan_removal(remote, doomed - (paired - set(unrelated)))
    if removal.blocked:
        raise Problem(
            f"{removal.blocked[0]} cannot be discarded.",
            "Other replicas are its children or its clones.",
            "Use --keep-aside instead.",
        )

    actions: list[Callable[[], None]] = [partial(remove, target, d) for d in removal.order]
    lost = [snapshot for conflict in related for snapshot in conflict.extra]
    if "rollback" not in remote.rights:
        return Decision(removal.order, lost, actions, _by_forced_receive(route, sides, related))
    for conflict in related:
        if conflict.replica.resume_token:
            actions.append(partial(target.abort_receive, conflict.replica.name))
        if conflict.snapshot:
            actions.append(partial(target.rollback, conflict.snapshot.name))
    return Decision(removal.order, lost, actions)


def _by_forced_receive(route: Route, sides: Sides, conflicts: list[Conflict]) -> Exceptions:
    """Without the right to roll back, only a receive can do it, and that needs a snapshot."""
    exceptions = Exceptions(overruled=frozenset(c.replica.snapshots[-1] for c in conflicts))
    plan = plan_replication(sides.source, sides.remote, exceptions)
    forced = {transfer.dataset.name for transfer in plan.transfers if transfer.force}
    for conflict in conflicts:
        if conflict.dataset.name not in forced:
            raise Problem(
                f"{conflict.replica.name} cannot be rolled back yet.",
                f"{route.login} may only do that by sending a snapshot whose name is new there.",
                "Take a snapshot first, or as root on the target run:\n"
                + explain.allow_command(route, ["rollback"]),
            )
    return exceptions


def start_afresh(route: Route, sides: Sides) -> tuple[Route, str]:
    """Gets the present replica out of the way. Returns the route to run, and the old one's name."""
    if "rename" in sides.remote.rights:
        old = stamped(f"{route.root}-old", time.time())
        for name, new_name in [(stamps.staging(route.root), f"{old}-next"), (route.root, old)]:
            if name in sides.remote.tree:
                sides.target.rename(name, new_name)
        return route, old
    renamed = route._replace(name=stamped(route.name[:79], time.time()))
    with editing() as editor:
        editor.put_route(renamed)
    return renamed, route.root
