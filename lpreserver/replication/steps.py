"""What a replication plan is made of."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Literal, NamedTuple

from zfscore.errors import Problem
from zfscore.model import Dataset, ResumePoint, Version


class Step(NamedTuple):
    """One stream: `snapshot` in full, or as an increment on `base`."""

    snapshot: Version
    base: Version | None
    resume: ResumePoint | None = None


def chain(base: Version | None, snapshots: list[Version]) -> list[Step]:
    return [Step(s, previous) for previous, s in pairwise([base, *snapshots]) if s]


class Transfer(NamedTuple):
    """The work for one dataset. One that creates but has no steps makes a placeholder."""

    dataset: Dataset
    replica: str
    steps: tuple[Step, ...]
    large_blocks: bool = True
    creates: bool = False
    # Of a replica that is created: its properties, and the target's snapshot that it is a clone of.
    properties: Mapping[str, str] = {}
    origin: str | None = None
    # Lets the first stream discard what the replica has after its base. Only `resolve` sets it.
    force: bool = False

    def crosses_origin(self, step: Step) -> bool:
        """Whether ZFS would take `step` for a new clone, although the replica exists."""
        exists = not self.creates or step is not self.steps[0]
        return bool(exists and step.base and step.base.dataset != step.snapshot.dataset)


ConflictKind = Literal[
    "diverged",  # The replica has snapshots after the last common one.
    "modified",  # Its files have changed since its newest snapshot.
    "clash",  # It has another snapshot under a name that is to be sent.
    "no-base",  # It is this dataset's replica, but they no longer share a snapshot.
    "recreated",  # It is the replica of an earlier dataset of this name.
    "empty",  # It is no replica, and has no snapshots.
    "foreign",  # It is no replica, and has a history of its own.
]


class Conflict(NamedTuple):
    """Why a dataset cannot go on without the admin's decision."""

    kind: ConflictKind
    dataset: Dataset
    replica: Dataset
    # The replica's newest snapshot that the source shares; for a clash, the one in the way.
    snapshot: Version | None = None

    @property
    def extra(self) -> list[Version]:
        """The replica's snapshots that the source's history does not lead up to."""
        after = self.snapshot.txg if self.snapshot else -1
        return [s for s in self.replica.snapshots if s.txg > after]


class Plan(NamedTuple):
    # Replicas whose interrupted receive can never be finished.
    stale: list[str]
    # Each comes after those that it depends on.
    transfers: list[Transfer]
    # By source dataset: the newest version that its replica has now.
    bases: dict[str, Version]
    conflicts: list[Conflict]
    refusals: dict[str, Problem]
    # Conflicts that ZFS may let pass, such as a snapshot made by hand on an unchanged replica.
    doubts: dict[str, Conflict]

    @property
    def stopped(self) -> set[str]:
        return {conflict.dataset.name for conflict in self.conflicts} | self.refusals.keys()

    def unsettled(self, accepted: Collection[str]) -> set[str]:
        """The stopped datasets, and the doubtful ones unless ZFS has `accepted` an increment."""
        return self.stopped | (self.doubts.keys() - set(accepted))
