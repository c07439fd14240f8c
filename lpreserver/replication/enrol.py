"""Adding and removing a route: the checks of the target, and the clean-up."""

import shlex
import time
from contextlib import suppress
from typing import NamedTuple

from lpreserver import due, lastrun, store
from lpreserver.config.edit import editing
from lpreserver.config.model import Config, Route, Scope
from lpreserver.replication import explain, marks, ownership, stamps
from lpreserver.replication.observe import observe_source
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.run import route_lock
from lpreserver.replication.sides import Sides, both_sides
from lpreserver.replication.state import EXTRA_RIGHTS, GUARDS, MINIMAL_RIGHTS
from lpreserver.restore import bootable
from zfscore import holds, lzc, pools
from zfscore.errors import Problem
from zfscore.names import pool_of

# The features that show in a send stream once they are active on the source.
_STREAM_FEATURES = (
    *("extensible_dataset", "lz4_compress", "zstd_compress", "large_blocks", "large_dnode"),
    *("encryption", "large_microzap", "longname"),
)


class Findings(NamedTuple):
    transport: str
    # What the account lacks for the full tier.
    missing_rights: list[str]
    warnings: list[Problem]
    is_append_only: bool


def add(config: Config, route: Route, take_over: bool) -> Findings:
    _check_unshared(config, route)
    route = _with_pools(route)
    with both_sides(config, route, check=False) as sides:
        warnings = _check_abilities(route, sides)
        warnings += _check_place(route, sides, take_over) + _check_unmountable(route, sides)
        _reserve(route, sides)
    with editing() as editor:
        _check_unshared(editor.config, route)
        editor.put_route(route)
    # The admin has chosen an hour, so the first copy waits for it.
    if route.time.hour is not None and lastrun.load(route.id) is None:
        lastrun.save(route.id, lastrun.LastRun(time.time(), since=time.time()))
    warnings += due.idle_routes(config, [route]) + bootable.doubts(config, route)
    missing = [right for right in EXTRA_RIGHTS if right not in sides.remote.rights]
    if (is_append_only := sides.target.is_append_only) and route.keep:
        warnings.append(Problem("--keep has no effect.", "An append-only server prunes by itself."))
    return Findings(sides.target.transport, missing, warnings, is_append_only)


def _with_pools(route: Route) -> Route:
    """Disks can take turns, so the one that is imported now joins those that are known."""
    pool = pool_of(route.remote)
    if route.time.text != "plug":
        return route._replace(pools=())
    if not lzc.exists(pool):
        return route
    guid = pools.read_pool(pool).properties["guid"]
    return route._replace(pools=tuple(sorted({*route.pools, guid})))


def remove(config: Config, route: Route) -> list[Problem]:
    """Leaves the replica as it is. Returns warnings."""
    # The whole pool, since datasets may have been renamed out of the tree with their marks.
    pool, warnings = pool_of(route.dataset), []
    with route_lock(route):
        if not lzc.exists(pool):
            why = f"It may have holds and bookmarks that start with {holds.tag_for(route.id)}."
            remedy = "Remove them with zfs release and zfs destroy."
            warnings.append(Problem(f"{pool} is not imported.", why, remedy))
        elif not marks.remove_all(observe_source(route, Scope(pool))):
            _give_up_name(config, route)
        with editing() as editor:
            editor.remove_route(route)
        store.forget(route.id)
        store.forget(lastrun.id_of("verify", route.id))
    return warnings


def _give_up_name(config: Config, route: Route) -> None:
    # A target that has gone for good must still be removable.
    with suppress(Problem), both_sides(config, route) as (_, remote, target):
        if ownership.claim_key(remote) in remote.container.local and not remote.tree:
            target.clear_property(route.remote, ownership.claim_key(remote))


def _check_unshared(config: Config, route: Route) -> None:
    for other in config.routes:
        if other.destination == route.destination and other.id != route.id:
            raise Problem(
                f"{route.destination} already takes {other.dataset}.",
                "Two sources never share a replica."
                if other.dataset != route.dataset
                else "It is reached on another port.",
                ownership.OTHER_NAME,
            )


def _check_abilities(route: Route, sides: Sides) -> list[Problem]:
    pool = pool_of(route.remote)
    here = pools.read_pool(pool_of(route.dataset)).features
    there = pools.parse_pool(sides.target.pool_properties(pool)).features
    needed = {name for name in _STREAM_FEATURES if here.get(name) == "active"}
    needed.add("extensible_dataset")  # Resumable receives keep their state in it.
    if not any(dataset.is_encrypted for dataset in sides.source.selected):
        needed.discard("encryption")

    lacks, commands = [], []
    if rights := [right for right in MINIMAL_RIGHTS if right not in sides.remote.rights]:
        lacks.append(f"{route.login} lacks the rights {', '.join(rights)} on {route.remote}.")
        commands.append(explain.allow_command(route, MINIMAL_RIGHTS))
    if disabled := sorted(name for name in needed if there.get(name) == "disabled"):
        lacks.append(f"The pool {pool} lacks the features {', '.join(disabled)}.")
        commands += [shlex.join(["zpool", "set", f"feature@{n}=enabled", pool]) for n in disabled]
    if commands:
        remedy = "\n".join([f"As root on {route.machine}, run:", *commands])
        raise Problem(
            f"{route.destination} cannot take {route.dataset} yet.", " ".join(lacks), remedy
        )
    return [
        Problem(
            f"OpenZFS on {route.machine} does not know the feature {name}.",
            "It will refuse the datasets that use it.",
            "Upgrade OpenZFS there.",
        )
        for name in sorted(needed - there.keys())
    ]


def _check_place(route: Route, sides: Sides, take_over: bool) -> list[Problem]:
    source, remote, _ = sides
    if stamps.OWNER in remote.container.properties:
        raise Problem(f"{route.remote} is part of a replica.", "", "Choose another dataset.")
    (ownership.check_no_loop if take_over else ownership.check_place)(route, source, remote)
    plan = plan_replication(source, remote, Exceptions())
    is_strange = any(c.kind == "foreign" and c.replica.name == route.root for c in plan.conflicts)
    if (is_strange or route.root in plan.stale) and not (take_over or ownership.owner_of(remote)):
        raise Problem(
            f"{route.destination} already holds something else.",
            f"It cannot be carried on from {route.dataset}.",
            ownership.OTHER_NAME,
        )
    return [*(explain.conflict_problem(route, c) for c in plan.conflicts), *plan.refusals.values()]


def _check_unmountable(route: Route, sides: Sides) -> list[Problem]:
    source, remote, target = sides
    if route.root in remote.tree:
        place, found = route.root, target.read_values(route.root, list(GUARDS))
    elif remote.rights >= GUARDS.keys():
        return []  # The first receive sets them.
    else:
        place, found = route.remote, [remote.container.properties.get(key, "") for key in GUARDS]

    values = dict(zip(GUARDS, found, strict=False))
    mountable = values.get("mountpoint", "").startswith("/")
    has_volumes = any(dataset.is_volume for dataset in source.selected)
    if not (mountable or (has_volumes and values.get("volmode") != "none")):
        return []
    settings = [f"{key}={value}" for key, value in GUARDS.items() if values.get(key) != "-"]
    return [
        Problem(
            f"Replicas in {place} could get mounted or opened on {route.machine}.",
            "That can change them, which stops replication.",
            f"As root on {route.machine}, run:\n{shlex.join(['zfs', 'set', *settings, place])}",
        )
    ]


def _reserve(route: Route, sides: Sides) -> None:
    source, remote, target = sides
    root = remote.tree.get(route.root)
    if ownership.owner_of(remote) != source.owner:
        is_stamped = root and stamps.owner_in(root)
        name, key = (
            (route.root, stamps.OWNER)
            if is_stamped
            else (route.remote, ownership.claim_key(remote))
        )
        target.set_properties({name: {key: str(source.owner)}})
