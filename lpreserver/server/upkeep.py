"""The server's job for each client: note what has arrived, and prune."""

import time
from typing import NamedTuple

from lpreserver import lastrun, log, retention
from lpreserver.config.model import Client
from lpreserver.replication import stamps
from lpreserver.server import arrivals
from zfscore import libzfs, lzc
from zfscore.condition import check_not_suspended
from zfscore.errors import Problem, ZfsError, why_kept
from zfscore.listing import list_tree, no_such_dataset
from zfscore.locks import locked
from zfscore.model import Tree
from zfscore.names import pool_of
from zfscore.units import percent_full


class Upkeep(NamedTuple):
    pruned: list[str]
    # The expired snapshots that had to stay, and why.
    warnings: list[Problem]


def lock_of(home: str) -> str:
    return f"client-{home}"


def read_home(home: str, *properties: str) -> Tree:
    check_not_suspended(pool_of(home))
    if home not in (tree := list_tree([home], ["origin", *properties])):
        raise no_such_dataset(home)
    return tree


def tend(client: Client, *, dry_run: bool = False) -> Upkeep:
    home = client.dataset
    with locked(lock_of(home), f"The upkeep of {home}", patience=30):
        tree = read_home(home)
        unmarked = lzc.Refused()
        if not dry_run and arrivals.has_unmarked(home, tree):
            unmarked, tree = _mark(home), read_home(home)
        doomed = arrivals.plan_pruning(home, tree, client.keep)
        expired = [snapshot.name for snapshot in doomed if snapshot.dataset != home]
        if dry_run:
            return Upkeep(expired, [])
        refused = lzc.destroy_snapshots(expired)
        # Without its mark, a snapshot that had to stay would pass for a later one.
        if not refused:
            lzc.destroy_snapshots(mark.name for mark in doomed if mark.dataset == home)
        # Only now, since a pool that is too full for a mark needs the pruning all the more.
        for code in unmarked.values():
            raise ZfsError(f"The time of arrival was not noted in {home}.", code)
        announce_retention(client)
        _remember(client.dataset, tree)
    if pruned := [name for name in expired if name not in refused]:
        log.info(f"pruned {len(pruned)} snapshots in {home}")
    kept = [Problem(f"{n} has expired but stays: {why_kept(code)}.") for n, code in refused.items()]
    return Upkeep(pruned, kept)


def _mark(home: str) -> lzc.Refused:
    while lzc.exists(name := f"{home}@{retention.stamped(arrivals.MARK, time.time())}"):
        time.sleep(1)
    return lzc.snapshot([name], {})


def announce_retention(client: Client) -> None:
    """So that the client's `verify` knows what must still be here."""
    days = str(client.keep.all if client.keep else 0)
    if libzfs.get_properties(client.dataset, [stamps.KEPT_DAYS]).get(stamps.KEPT_DAYS) != days:
        libzfs.set_properties(client.dataset, {stamps.KEPT_DAYS: days})


def _remember(home: str, tree: Tree) -> None:
    marks = arrivals.marks_among(tree[home].snapshots)
    found = libzfs.get_properties(home, ["used", "available"])
    has_any = any(dataset.snapshots for dataset in tree.values() if dataset.name != home)
    run = lastrun.LastRun(
        time.time(),
        "ok",
        succeeded=marks[-1].created * has_any,
        since=marks[0].created,
        full=percent_full(int(found["used"]), int(found["available"])),
    )
    lastrun.save(lastrun.id_of("client", home), run)
