"""One pass over one connection: observe, plan, send, verify, tidy."""

import errno
import time

from lpreserver.config.model import Config
from lpreserver.replication import explain, latest, ownership, record, stamps
from lpreserver.replication.marks import Marks
from lpreserver.replication.observe import confirm, observe_remote
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.push import Pusher, estimate
from lpreserver.replication.report import Report, Sent, Watcher
from lpreserver.replication.sides import Sides
from lpreserver.replication.state import Remote
from lpreserver.replication.steps import Plan
from lpreserver.replication.stream import Throttle
from lpreserver.replication.targets.base import LinkLost
from lpreserver.replication.tidy import Tidy, expected_after, plan_tidy, stamping
from lpreserver.replication.transfer import Progress
from zfscore import errors
from zfscore.errors import Problem, ZfsError
from zfscore.threads import Background

# Another process was killed, is still using the replica, or took a snapshot away meanwhile.
_PASSING = (errno.EBUSY, errno.EINTR, errno.ENOENT, errors.STREAM_TRUNCATED)
_MOST_CONFIRMED = 10_000


class Attempt:
    def __init__(
        self, config: Config, report: Report, sides: Sides, watcher: Watcher, exceptions: Exceptions
    ) -> None:
        self._route = report.route
        self._keep = None if sides.target.is_append_only else config.keep_on(report.route)
        self._config, self._report, self._watcher = config, report, watcher
        self._source, self._remote, self._target = sides
        # A failure that may pass, so that a further attempt is worth making.
        self.passing: Problem | None = None
        # What ZFS's refusals have taught, for a further attempt to use at once.
        self.learned = False
        self.exceptions = exceptions

    def rehearse(self) -> None:
        plan = self._plan()
        self._report.discarded_partial += plan.stale
        for transfer in plan.transfers:
            size = sum(estimate(transfer, step) for step in transfer.steps)
            self._note_progress(Progress(transfer, arrived=len(transfer.steps), size=size))
        self._note_doubts(plan, plan.stopped)
        expected = expected_after(self._remote, plan)
        unsettled = plan.unsettled({transfer.dataset.name for transfer in plan.transfers})
        tidy = plan_tidy(self._source, expected, unsettled, self._keep, time.time())
        self._note_gone(tidy, plan)
        self._report.pruned += tidy.expired
        self._report.promoted += tidy.promotions
        self._report.renamed += tidy.renames

    def apply(self, describing: Background[record.Record]) -> None:
        plan = self._plan()
        marks = Marks(self._source, self._remote.container)
        untouched = self._source.tree.keys() - plan.bases.keys()
        in_flight = {partial.to_guid for partial in self._remote.partial.values()}
        steps = [(transfer, step) for transfer in plan.transfers for step in transfer.steps]
        marks.keep_only(plan.bases, steps, untouched)
        self._discard_stale(plan)

        progress, link_lost = self._deliver(plan, marks)
        now = time.time()
        if (progress or plan.stale) and not link_lost:
            try:
                confirmed = self._confirm(plan, progress, now)
                self._remote = confirmed or observe_remote(self._route, self._target)
                self._verify(progress)
                in_flight = {partial.to_guid for partial in self._remote.partial.values()}
            except LinkLost as problem:
                link_lost = problem

        self._report.full = self._remote.percent_full
        bases, unfinished = dict(plan.bases), []
        for each in progress:
            transfer = each.transfer
            if each.arrived:
                bases[transfer.dataset.name] = transfer.steps[each.arrived - 1].snapshot
            # Without the link, a stream that was started may have arrived, in part or whole.
            for step in transfer.steps[each.arrived : each.arrived + 1]:
                if step.snapshot.guid in in_flight or (link_lost and each.started > each.arrived):
                    unfinished.append((transfer, step))
            self._note_progress(each)
        settling = Background(lambda: marks.keep_only(bases, unfinished, untouched - bases.keys()))
        try:
            if link_lost:
                raise link_lost
            self._tidy(plan, self._judge(plan, progress), describing, now)
        finally:
            settling.result()
        if not self._report.failures and (base := bases.get(self._route.dataset)):
            self._report.complete = None if base.is_bookmark else base.label
            try:
                latest.mark(self._source.tree[self._route.dataset], base)
            except ZfsError as problem:
                self._report.warnings.append(problem)

    def _discard_stale(self, plan: Plan) -> None:
        for replica in plan.stale:
            try:
                self._target.abort_receive(replica)
                self._report.discarded_partial.append(replica)
            except ZfsError as problem:
                self._report.failures.append(problem)

    def _deliver(self, plan: Plan, marks: Marks) -> tuple[list[Progress], LinkLost | None]:
        if not plan.transfers:
            return [], None
        self._watcher.started(lambda: sum(estimate(t, s) for t in plan.transfers for s in t.steps))
        courier = Pusher(self._target, marks, Throttle(self._route.bwlimit), self._watcher.moved)
        try:
            return courier.deliver(plan.transfers), courier.link_lost
        finally:
            self._watcher.finished()

    def _confirm(self, plan: Plan, progress: list[Progress], now: float) -> Remote | None:
        """A shorter look at the target, for a run that went as planned. Nothing is destroyed,
        promoted or renamed without a whole fresh listing.
        """
        sent = [f"{t.replica}@{step.snapshot.label}" for t in plan.transfers for step in t.steps]
        is_routine = all(p.arrived and not (p.problem or p.transfer.force) for p in progress)
        if not is_routine or plan.doubts or self._remote.partial or len(sent) > _MOST_CONFIRMED:
            return None
        expected = expected_after(self._remote, plan)
        tidy = plan_tidy(self._source, expected, plan.stopped, self._keep, now)
        before = self._remote.tree.get(tidy.top.name) if tidy.top else None
        if tidy.is_drastic or (before and record.lacking(before)):
            return None
        return confirm(self._route, self._target, expected, sent)

    def _verify(self, progress: list[Progress]) -> None:
        """Believes the target's pool, not the exit status of a receive."""
        for each in progress:
            replica = self._remote.tree.get(each.transfer.replica)
            present = {snapshot.guid for snapshot in replica.snapshots} if replica else set()
            for index, step in enumerate(each.transfer.steps[: each.arrived]):
                if step.snapshot.guid not in present:
                    each.arrived = index
                    each.problem = ZfsError(
                        f"{step.snapshot.name} is not on the target.",
                        0,
                        "It was reported received.",
                    )
                    break

    def _judge(self, plan: Plan, progress: list[Progress]) -> set[str]:
        """Reports the failures, and returns the datasets whose replicas must stay as they are."""
        self._note_doubts(plan, plan.stopped | {t.dataset.name for t in plan.transfers})
        unsettled = plan.unsettled({p.transfer.dataset.name for p in progress if p.arrived})
        for each in progress:
            if each.problem:
                code = each.problem.code if isinstance(each.problem, ZfsError) else 0
                self._note_failure(plan, each, each.problem, code)
                # A full target still prunes, or it would never free itself.
                if code not in (errno.ENOSPC, errno.EDQUOT):
                    unsettled.add(each.transfer.dataset.name)
        return unsettled

    def _note_failure(self, plan: Plan, progress: Progress, problem: Problem, code: int) -> None:
        transfer, name = progress.transfer, progress.transfer.dataset.name
        if code == errors.LARGE_BLOCK_MISMATCH:
            sheltered = self.exceptions.sheltered
            if transfer.origin and not progress.arrived and name not in sheltered:
                self.exceptions = self.exceptions._replace(sheltered=sheltered | {name})
                self.learned = True
            elif not transfer.large_blocks and (replica := self._remote.tree.get(transfer.replica)):
                stamp = stamps.Stamp(transfer.dataset.guid, "live", large_blocks=True)
                self._target.set_properties(
                    {replica.name: stamping(transfer.dataset, replica, stamp)}
                )
                self.learned = True
        explained = explain.transfer_problem(self._route, transfer, problem, plan.doubts.get(name))
        self._report.failures.append(explained)
        if code in _PASSING:
            self.passing = explained

    def _tidy(
        self, plan: Plan, unsettled: set[str], describing: Background[record.Record], now: float
    ) -> None:
        report, target = self._report, self._target
        tidy = plan_tidy(self._source, self._remote, unsettled, self._keep, now)
        # Pruning comes first: a full target may have no room even for a property.
        refused = target.destroy_snapshots(tidy.expired) if tidy.expired else {}
        pruned = set(tidy.expired) - refused.keys()
        report.pruned += [name for name in tidy.expired if name in pruned]
        report.warnings += [
            Problem(f"{name} has expired on the target but stays: {why}.")
            for name, why in refused.items()
        ]
        if tidy.properties:
            target.set_properties(tidy.properties)
        self._note_gone(tidy, plan)
        if tidy.top:
            if ownership.claim_key(self._remote) in self._remote.container.local:
                target.clear_property(self._route.remote, ownership.claim_key(self._remote))
            if self._route.dataset not in {c.dataset.name for c in plan.conflicts}:
                kept = tuple(s for s in tidy.top.snapshots if s.name not in pruned)
                top = tidy.top._replace(snapshots=kept)
                record.publish(target, describing.result(), top, self._route.root)
        # The data is safe either way, so a refusal here is only a warning.
        try:
            for replica in tidy.promotions:
                target.promote(replica)
                report.promoted.append(replica)
            for old, new in tidy.renames:
                target.rename(old, new)
                report.renamed.append((old, new))
        except ZfsError as problem:
            report.warnings.append(
                Problem(problem.what, problem.why, "The replica stays as it is.")
            )

    def _plan(self) -> Plan:
        plan = plan_replication(self._source, self._remote, self.exceptions)
        report, selected = self._report, self._source.selected
        report.transport = self._target.transport
        bare = [d.name for d in selected if not d.snapshots and d.name not in plan.bases]
        report.without_snapshots = [name for name in bare if not self._config.is_unwanted(name)]
        report.datasets = len(selected) - len(bare)
        report.failures = [explain.conflict_problem(self._route, c) for c in plan.conflicts]
        report.failures += plan.refusals.values()
        return plan

    def _note_progress(self, progress: Progress) -> None:
        transfer = progress.transfer
        if not transfer.steps:
            if not progress.problem:
                self._report.placeholders.append(transfer.replica)
        elif progress.arrived:
            name = transfer.dataset.name
            sent = self._report.sent.setdefault(name, Sent(name, transfer.replica))
            sent.snapshots += [step.snapshot.label for step in transfer.steps[: progress.arrived]]
            sent.bytes += progress.size
            if resume := transfer.steps[0].resume:
                sent.resumed_at = resume.received_bytes

    def _note_doubts(self, plan: Plan, decided: set[str]) -> None:
        for name, doubt in plan.doubts.items():
            if name not in decided:
                remedy = f"If ZFS refuses, run: {explain.command(self._route, 'resolve', name)}"
                what = f"The next increment of {name} may be refused."
                self._report.warnings.append(Problem(what, explain.cause(doubt), remedy))

    def _note_gone(self, tidy: Tidy, plan: Plan) -> None:
        explained = {conflict.replica.name for conflict in plan.conflicts}
        self._report.warnings += [
            Problem(
                f"The source of {replica} was destroyed or moved out of {self._route.dataset}.",
                "The replica is kept.",
                f"To remove it: {explain.command(self._route, 'pruneremote')} --orphans",
            )
            for replica in tidy.newly_gone
            if replica not in explained
        ]
