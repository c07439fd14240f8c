"""Bringing a state's streams here, through cut links."""

import errno
from collections.abc import Mapping

from lpreserver.replication.report import Watcher
from lpreserver.replication.run import wait_to_retry
from lpreserver.replication.steps import Step
from lpreserver.replication.targets.base import LinkLost, Shipment, Target
from lpreserver.replication.targets.link import Link
from lpreserver.replication.targets.local import LocalTarget
from lpreserver.replication.transfer import Courier, Progress, delivery_of, send_flags
from lpreserver.restore.plan import Plan, Restoration, plan_fetch
from zfscore import libzfs, progress
from zfscore.errors import Problem, ZfsError
from zfscore.listing import list_tree

# As many as share one SSH connection, so that one login is enough.
_WIDTH = 8
_RETRIES = 8


class _Fetcher(Courier):
    def __init__(self, source: Target, tokens: Mapping[str, str]) -> None:
        self._here = LocalTarget()
        super().__init__(self._here, _WIDTH)
        self._source, self._tokens = source, tokens

    def _send(self, progress: Progress, step: Step) -> None:
        transfer = progress.transfer
        shipment = Shipment(
            step.snapshot.name,
            step.base.name if step.base else None,
            send_flags(transfer, step),
            self._tokens[transfer.replica] if step.resume else None,
        )
        delivery = delivery_of(transfer, step)
        self._source.send(shipment, lambda fd: self._here.receive_from(delivery, fd))


def survey(job: Restoration) -> tuple[Plan, dict[str, str]]:
    """What is still to be fetched, and the tokens of the streams that were cut."""
    here = list_tree([job.destination], ["receive_resume_token"])
    tokens = {name: dataset.resume_token for name, dataset in here.items() if dataset.resume_token}
    partial = {name: libzfs.decode_resume_token(token) for name, token in tokens.items()}
    return plan_fetch(job, here, partial), tokens


def fetch(job: Restoration, link: Link, watcher: Watcher, *, is_quiet: bool = False) -> Plan:
    """Returns once the pool here shows every snapshot. The plan then has only their places."""
    total, retries, reached = plan_fetch(job, {}, {}).size, 0, -1

    def used() -> int:
        return int(libzfs.get_properties(job.destination, ["used"])["used"])

    plan, tokens = survey(job)
    while plan.transfers:
        try:
            with progress.shown("Restoring", None if is_quiet else lambda: (used(), total)):
                _deliver(plan, link.target, tokens)
            lost = None
        except LinkLost as problem:
            lost = problem
            link.drop()
        plan, tokens = survey(job)
        if plan.transfers and not lost:
            raise Problem(f"{plan.transfers[0].replica} was reported received, but is not there.")
        if plan.transfers and lost:
            # Any progress starts the count afresh.
            position = hash((plan.size, *tokens.values()))
            retries, reached = retries + 1 if position == reached else 0, position
            if retries == _RETRIES:
                raise Problem(lost.what, lost.why, "Run the same command again to resume.")
            wait_to_retry(lost, retries, watcher)
    return plan


def _deliver(plan: Plan, source: Target, tokens: Mapping[str, str]) -> None:
    for name in plan.stale:
        LocalTarget().abort_receive(name)
    courier = _Fetcher(source, tokens)
    problems = [each.problem for each in courier.deliver(plan.transfers) if each.problem]
    if courier.link_lost:
        raise courier.link_lost
    for problem in problems:
        if isinstance(problem, ZfsError) and problem.code in (errno.ENOSPC, errno.EDQUOT):
            problem.try_next = "The pool here is full."
        raise problem
