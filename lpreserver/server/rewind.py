"""Taking back all that a client has added or changed since a time, after a break-in."""

from typing import NamedTuple

from lpreserver.replication import stamps
from lpreserver.server import arrivals
from lpreserver.server.arrivals import Mark
from zfscore import libzfs
from zfscore.errors import Problem
from zfscore.listing import rows
from zfscore.model import Dataset, Tree, Version
from zfscore.names import parent_of
from zfscore.shell import LOCAL, run

PROPERTIES = ("createtxg", "receive_resume_token", stamps.RECORDED)


class Rewind(NamedTuple):
    mark: Mark
    # The newest first, since a child or a clone is younger than what it rests on.
    lost_datasets: list[Dataset]
    # Of the datasets that stay, the marks included.
    lost_snapshots: list[Version]
    # Parents first.
    staying: list[Dataset]


def plan_rewind(home: str, tree: Tree, mark: Mark) -> Rewind:
    txg, lost, staying = mark.version.txg, list[Dataset](), list[Dataset]()
    for dataset in tree.values():
        has_earlier = any(snapshot.txg <= txg for snapshot in dataset.snapshots)
        is_placeholder = not (dataset.snapshots or dataset.resume_token)
        is_old = int(dataset.properties["createtxg"]) <= txg and (has_earlier or is_placeholder)
        (staying if is_old else lost).append(dataset)
    gone = {dataset.name for dataset in lost}
    for dataset in staying:
        if parent_of(dataset.name) in gone or (dataset.origin or "").partition("@")[0] in gone:
            raise Problem(
                f"{home} cannot be rewound to that time.",
                f"{dataset.name} has since been renamed or promoted by hand.",
            )
    later = [s for dataset in staying for s in dataset.snapshots if s.txg > txg]
    lost.sort(key=lambda dataset: -int(dataset.properties["createtxg"]))
    return Rewind(mark, lost, later, staying)


def apply_rewind(home: str, rewind: Rewind) -> None:
    """The marks go last, so that a rewind which was cut can be run again."""
    txg = rewind.mark.version.txg
    for dataset in rewind.lost_datasets:
        run(LOCAL, "zfs", "destroy", "-r", dataset.name)
    for dataset in rewind.staying:
        if dataset.resume_token:
            run(LOCAL, "zfs", "receive", "-A", dataset.name)
        if dataset.name != home:
            newest = _roll_back(dataset, txg)
            if stamps.RECORDED in dataset.local:
                libzfs.set_properties(dataset.name, {stamps.RECORDED: f"{newest} -"})
    listing = run(LOCAL, "zfs", "get", "-rH", "-s", "local", "-o", "name,property", "all", home)
    for name in {name for name, key in rows(listing, 2) if key.startswith(arrivals.EARLIER)}:
        _put_back(name, txg)
    _roll_back(rewind.staying[0], txg)


def _roll_back(dataset: Dataset, txg: int) -> int:
    """Returns the txg of the snapshot that is then its newest."""
    kept = [snapshot for snapshot in dataset.snapshots if snapshot.txg <= txg]
    if len(kept) < len(dataset.snapshots):
        run(LOCAL, "zfs", "rollback", "-r", kept[-1].name)
    return kept[-1].txg if kept else 0


def _put_back(name: str, txg: int) -> None:
    values, spent = arrivals.values_at(txg, libzfs.get_own_user_properties(name))
    if present := {key: value for key, value in values.items() if value != arrivals.ABSENT}:
        libzfs.set_properties(name, present)
    for key in [*(values.keys() - present.keys()), *spent]:
        run(LOCAL, "zfs", "inherit", key, name)
