"""Decides what to send. It reads neither pool nor clock, and plans no destruction."""

import shlex
from typing import NamedTuple

from lpreserver.replication.history import History, in_creation_order
from lpreserver.replication.pairing import mirrored_name, pair
from lpreserver.replication.placement import Placement
from lpreserver.replication.stamps import stamp_of, takes_large_blocks
from lpreserver.replication.state import Remote, Source
from lpreserver.replication.steps import Conflict, ConflictKind, Plan, Step, Transfer, chain
from lpreserver.replication.whereabouts import Origin, Whereabouts
from zfscore import lzc, names
from zfscore.errors import Problem
from zfscore.model import Dataset, ResumePoint, Version
from zfscore.names import parent_of


class Exceptions(NamedTuple):
    """What the planner cannot see on the pools."""

    # The clones that ZFS has refused to receive below their own parent.
    sheltered: frozenset[str] = frozenset()
    # The newest snapshots of the replicas whose own changes the admin has chosen to discard.
    overruled: frozenset[Version] = frozenset()


def plan_replication(source: Source, remote: Remote, exceptions: Exceptions) -> Plan:
    return _Planner(source, remote, exceptions).plan


def deferred(dataset: str, blocker: str) -> Problem:
    return Problem(
        f"{dataset} was put off.",
        f"It builds on {blocker}, which did not arrive.",
        "It follows once that is put right.",
    )


class _Planner:
    def __init__(self, source: Source, remote: Remote, exceptions: Exceptions) -> None:
        self._source, self._remote, self._exceptions = source, remote, exceptions
        self._history = History(source.tree)
        self._pairs = pair(source, remote, self._history)
        self.plan = Plan([], [], {}, [], {}, {})
        self._stopped: set[str] = set()
        self._marked = source.marked(remote.container)
        self._drop_dead_first_copies()
        self._placement = Placement(source, remote, self._pairs, set(self.plan.stale))

        self._whereabouts = Whereabouts(source, remote, self._history, self._pairs)

        new = []
        for dataset in source.selected:
            paired = self._pairs.get(dataset.name)
            if paired and (paired.snapshots or paired.name not in remote.partial):
                self._continue(dataset, paired)
            else:
                new.append(dataset)
        for dataset in in_creation_order(new):
            try:
                self._create(dataset)
            except Problem as problem:
                self._refuse(dataset, problem)

    def _drop_dead_first_copies(self) -> None:
        """A first copy that cannot be resumed holds nothing, so it frees its name."""
        sources = {replica.name: self._source.tree[name] for name, replica in self._pairs.items()}
        expected = {
            mirrored_name(self._source, self._remote, d.name) for d in self._source.selected
        }
        parents = {parent_of(name) for name in self._remote.tree}
        for name, partial in self._remote.partial.items():
            replica, dataset = self._remote.tree[name], sources.get(name)
            if replica.snapshots or name in parents:
                continue
            if dataset is None:
                if name in expected or stamp_of(replica):
                    self.plan.stale.append(name)
            elif self._source.scope.covers(dataset.name) and not self._first_step(dataset, partial):
                self.plan.stale.append(name)
                del self._pairs[dataset.name]

    def _first_step(self, dataset: Dataset, partial: ResumePoint) -> Step | None:
        snapshot = next((s for s in dataset.snapshots if s.guid == partial.to_guid), None)
        base = next(
            (v for v in self._history.lineage(dataset) if v.guid == partial.from_guid), None
        )
        step = Step(snapshot, base, partial) if snapshot else None
        return step if step and _resumes(partial, step, dataset) else None

    def _continue(self, dataset: Dataset, replica: Dataset) -> None:
        present = {snapshot.guid: snapshot for snapshot in replica.snapshots}
        base, pending = self._history.since(dataset, present)
        if base is None:
            self._stop(Conflict("no-base", dataset, replica))
            return

        common = present[base.guid]
        force = replica.snapshots[-1] in self._exceptions.overruled
        if common != replica.snapshots[-1]:
            conflict = Conflict("diverged", dataset, replica, common)
            # Had the last run ended at the base, it would be marked. So the source has lost
            # history that it once sent, as it does in a rollback.
            if stamp_of(replica) and base.guid not in self._marked and not force:
                self._stop(conflict)
                return
            self.plan.doubts[dataset.name] = conflict
        elif replica.properties.get("written", "0") != "0":
            self.plan.doubts[dataset.name] = Conflict("modified", dataset, replica, common)

        self.plan.bases[dataset.name] = base
        steps = chain(base, pending)
        if partial := self._remote.partial.get(replica.name):
            if steps and _resumes(partial, steps[0], dataset):
                steps[0] = steps[0]._replace(resume=partial)
            elif resumed := self._resume_further(dataset, partial, base, pending):
                steps = resumed
            else:
                self.plan.stale.append(replica.name)
        transfer = Transfer(dataset, replica.name, (), takes_large_blocks(replica), force=force)
        self._add(transfer, steps)

    def _resume_further(
        self, dataset: Dataset, partial: ResumePoint, base: Version, pending: list[Version]
    ) -> list[Step]:
        """Another tool's interrupted stream may skip snapshots; its progress is still kept."""
        for index, snapshot in enumerate(pending):
            step = Step(snapshot, base, partial)
            if _resumes(partial, step, dataset) and snapshot.dataset == base.dataset:
                return [step, *chain(snapshot, pending[index + 1 :])]
        return []

    def _create(self, dataset: Dataset) -> None:
        if replica := self._pairs.get(dataset.name):
            self._finish_first_copy(dataset, replica)
            return
        origins = self._whereabouts.open_to(dataset)
        base, newer = self._history.since(dataset, origins)
        pending = [snapshot for snapshot in newer if snapshot.dataset == dataset.name]
        if not pending:
            return

        blocker = self._blocker(dataset, base)
        place = mirrored_name(self._source, self._remote, dataset.name)
        occupant = self._placement.obstacle(
            place if blocker else self._placement.wanted_name(dataset)
        )
        if occupant:
            kind: ConflictKind = "foreign" if occupant.snapshots else "empty"
            self._stop(Conflict("recreated" if stamp_of(occupant) else kind, dataset, occupant))
        elif blocker:
            raise deferred(dataset.name, blocker)
        else:
            origin, large = origins[base.guid] if base else (None, True)
            shelter = bool(origin) and dataset.name in self._exceptions.sheltered
            self._add(self._placement.place(dataset, large, origin, shelter), chain(base, pending))

    def _finish_first_copy(self, dataset: Dataset, replica: Dataset) -> None:
        step = self._first_step(dataset, self._remote.partial[replica.name])
        if not (step and step.resume):
            self._stop(Conflict("no-base", dataset, replica))
            return
        stamp = stamp_of(replica)
        large = stamp.large_blocks if stamp else bool(step.resume.send_flags & lzc.LARGE_BLOCKS)
        later = [snapshot for snapshot in dataset.snapshots if snapshot.txg > step.snapshot.txg]
        # ZFS kept the properties that the first attempt gave it.
        transfer = Transfer(dataset, replica.name, (), large, True, {}, replica.origin)
        self._add(transfer, [step, *chain(step.snapshot, later)])

    def _blocker(self, dataset: Dataset, base: Version | None) -> str | None:
        """A stopped dataset that this one would have to go below, or be a clone of."""
        for ancestor in names.upwards(parent_of(dataset.name)):
            if self._placement.has_site(ancestor):
                break
            if ancestor in self._stopped:
                return ancestor
        origin = self._history.origin(dataset)
        has_arrived = base and origin and base.txg >= origin.txg
        return (
            origin.name if origin and origin.dataset in self._stopped and not has_arrived else None
        )

    def _add(self, transfer: Transfer, steps: list[Step]) -> None:
        dataset, replica = transfer.dataset, self._remote.tree.get(transfer.replica)
        labels = {s.label: s for s in replica.snapshots} if replica else {}
        possible = []
        for step in steps:
            name = f"{transfer.replica}@{step.snapshot.label}"
            if replica and step.snapshot.label in labels:
                self._stop(Conflict("clash", dataset, replica, labels[step.snapshot.label]))
                break
            if not names.fits(name):
                self._refuse(dataset, _too_long(step.snapshot, name))
                break
            labels[step.snapshot.label] = step.snapshot
            self._whereabouts.expect(
                dataset, step.snapshot.guid, Origin(name, transfer.large_blocks)
            )
            possible.append(step)
        if possible:
            self.plan.transfers.extend(self._placement.needed)
            self._placement.needed.clear()
            self.plan.transfers.append(transfer._replace(steps=tuple(possible)))
        elif transfer.creates:
            self._placement.forget(dataset.name)

    def _stop(self, conflict: Conflict) -> None:
        self._stopped.add(conflict.dataset.name)
        self.plan.conflicts.append(conflict)

    def _refuse(self, dataset: Dataset, problem: Problem) -> None:
        self._stopped.add(dataset.name)
        self.plan.refusals[dataset.name] = problem


def _resumes(partial: ResumePoint, step: Step, dataset: Dataset) -> bool:
    return (
        partial.to_guid == step.snapshot.guid
        and partial.from_guid == (step.base.guid if step.base else 0)
        # A token must not talk this side into sending an encrypted dataset as plain text.
        and (bool(partial.send_flags & lzc.RAW) or not dataset.is_encrypted)
    )


def _too_long(snapshot: Version, name: str) -> Problem:
    return Problem(
        f"{snapshot.name} was not sent.",
        f"On the target its name would have {len(name)} characters and {name.count('/') + 1} "
        f"levels; ZFS allows {names.MAX_LENGTH} and {names.MAX_DEPTH}.",
        f"Shorten it with: zfs rename {shlex.quote(snapshot.name)} NEWNAME",
    )
