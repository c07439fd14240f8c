"""Carries out a plan's transfers, many at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from threading import Event

from lpreserver.replication.plan import deferred
from lpreserver.replication.steps import Step, Transfer
from lpreserver.replication.targets.base import Delivery, LinkLost, Target
from zfscore import lzc
from zfscore.errors import Problem, ZfsError
from zfscore.names import parent_of
from zfscore.threads import in_parallel


@dataclass
class Progress:
    """How far one transfer has come."""

    transfer: Transfer
    started: int = 0
    arrived: int = 0
    size: int = 0
    problem: Problem | None = None


def send_flags(transfer: Transfer, step: Step) -> int:
    if step.resume:
        return step.resume.send_flags
    if transfer.dataset.is_encrypted:
        return lzc.RAW | lzc.LARGE_BLOCKS | lzc.COMPRESSED
    # Never EMBEDDED: it saves next to nothing, and an encrypted target refuses it.
    return lzc.COMPRESSED | (lzc.LARGE_BLOCKS if transfer.large_blocks else 0)


def delivery_of(transfer: Transfer, step: Step) -> Delivery:
    name = f"{transfer.replica}@{step.snapshot.label}"
    if step is transfer.steps[0]:
        return Delivery(name, transfer.origin, transfer.properties, transfer.force)
    return Delivery(name, None, {}, False)


class Courier(ABC):
    """`target` is the side that receives. Subclasses know where the streams come from."""

    def __init__(self, target: Target, width: int) -> None:
        self._target, self._width = target, width
        # The datasets and snapshots on the target that one transfer makes and another waits for.
        self._settled: dict[str, Event] = {}
        self._missing: dict[str, str] = {}
        self._is_alone = False
        self.link_lost: LinkLost | None = None

    def deliver(self, transfers: list[Transfer]) -> list[Progress]:
        self._is_alone = len(transfers) == 1
        made = {name for transfer in transfers for name in _products(transfer)}
        self._settled = {n: Event() for t in transfers for n in _needs(t) if n in made}
        progress = [Progress(transfer) for transfer in transfers]
        # Workers start in the plan's order, so whatever one waits for is already under way.
        in_parallel(self._carry, progress, self._width)
        return progress

    def _carry(self, progress: Progress) -> None:
        transfer = progress.transfer
        try:
            self._await_needs(transfer)
            if not transfer.steps:
                self._target.create(transfer.replica, transfer.properties)
                self._settle(transfer.replica)
            for step in transfer.steps:
                if self.link_lost:
                    raise self.link_lost
                progress.started += 1
                self._send(progress, step)
                progress.arrived += 1
                self._settle(transfer.replica)
                self._settle(f"{transfer.replica}@{step.snapshot.label}")
        except Problem as problem:
            progress.problem = problem
            if isinstance(problem, LinkLost):
                self.link_lost = self.link_lost or problem
        except OSError as error:
            progress.problem = ZfsError(f"{transfer.replica} was not written.", 0, str(error))
        finally:
            for name in _products(transfer):
                if name in self._settled and not self._settled[name].is_set():
                    self._missing[name] = transfer.dataset.name or transfer.replica
                    self._settle(name)

    def _await_needs(self, transfer: Transfer) -> None:
        for name in _needs(transfer):
            if name in self._settled:
                self._settled[name].wait()
                if name in self._missing:
                    raise self.link_lost or deferred(transfer.dataset.name, self._missing[name])

    def _settle(self, name: str) -> None:
        if name in self._settled:
            self._settled[name].set()

    @abstractmethod
    def _send(self, progress: Progress, step: Step) -> None: ...


def _products(transfer: Transfer) -> list[str]:
    snapshots = [f"{transfer.replica}@{step.snapshot.label}" for step in transfer.steps]
    return [transfer.replica, *snapshots] if transfer.creates else snapshots


def _needs(transfer: Transfer) -> list[str]:
    return [parent_of(transfer.replica), transfer.origin or ""] if transfer.creates else []
