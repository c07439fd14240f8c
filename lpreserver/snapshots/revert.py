"""Returning a tree to one of its snapshots."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from lpreserver.snapshots.protection import protected
from zfscore import lzc
from zfscore.errors import Problem, ZfsError
from zfscore.model import Dataset, Version
from zfscore.mounts import read_mounts, root_dataset


class Revert(NamedTuple):
    """One dataset's way back."""

    snapshot: Version
    later_snapshots: list[Version]
    later_bookmarks: list[Version]


def snapshots_named(datasets: Sequence[Dataset], top: str, label: str) -> list[Version]:
    found = [snapshot for dataset in datasets if (snapshot := dataset.snapshot(label))]
    if not found:
        listing = shlex.join(["lpreserver", "listsnap", top])
        raise Problem(f"{top}@{label} does not exist.", "", f"List the snapshots with: {listing}")
    return found


def plan_revert(datasets: Sequence[Dataset], top: str, label: str) -> list[Revert]:
    by_name = {dataset.name: dataset for dataset in datasets}
    return [
        Revert(
            snapshot,
            [s for s in by_name[snapshot.dataset].snapshots if s.txg > snapshot.txg],
            [b for b in by_name[snapshot.dataset].bookmarks if b.txg > snapshot.txg],
        )
        for snapshot in snapshots_named(datasets, top, label)
    ]


def check_revert(reverts: Sequence[Revert]) -> None:
    running = root_dataset(read_mounts())
    if any(revert.snapshot.dataset == running for revert in reverts):
        raise Problem(
            "Nothing was reverted.",
            f"{running} is the running system, which might then no longer boot.",
            "Name a dataset that does not include it.",
        )
    for name, why in protected([s for revert in reverts for s in revert.later_snapshots]).items():
        raise Problem(
            "Nothing was reverted.",
            f"The later snapshot {name} would have to go, but {why}.",
            "Release or destroy that first, or copy the files that you need from .zfs/snapshot.",
        )


def apply_revert(revert: Revert) -> None:
    refused = lzc.destroy_snapshots(snapshot.name for snapshot in revert.later_snapshots)
    refused = refused or lzc.destroy_bookmarks(b.name for b in revert.later_bookmarks)
    for name, code in refused.items():
        raise ZfsError(f"{revert.snapshot.dataset} was not reverted: {name} is in the way.", code)
    lzc.rollback(revert.snapshot.dataset, revert.snapshot.name)
