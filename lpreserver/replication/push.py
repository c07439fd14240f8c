"""Sending this machine's snapshots to a target."""

from collections.abc import Callable
from functools import partial
from threading import Semaphore

from lpreserver.replication.marks import Marks
from lpreserver.replication.steps import Step, Transfer
from lpreserver.replication.stream import Stream, Throttle
from lpreserver.replication.targets.base import Target
from lpreserver.replication.transfer import Courier, Progress, delivery_of, send_flags
from zfscore import lzc

# Each running send can queue tens of MiB in the kernel.
_SENDERS = 8


def estimate(transfer: Transfer, step: Step) -> int:
    base = step.base.name if step.base else None
    whole = lzc.send_size(step.snapshot.name, base, send_flags(transfer, step))
    return max(0, whole - (step.resume.received_bytes if step.resume else 0))


class Pusher(Courier):
    def __init__(
        self, target: Target, marks: Marks, throttle: Throttle, moved: Callable[[int], None]
    ) -> None:
        super().__init__(target, target.width)
        self._marks, self._throttle, self._moved = marks, throttle, moved
        self._senders = Semaphore(_SENDERS)

    def _send(self, progress: Progress, step: Step) -> None:
        transfer, dataset = progress.transfer, progress.transfer.dataset
        delivery = delivery_of(transfer, step)
        base, flags = self._marks.base_name(transfer, step), send_flags(transfer, step)
        uncompressed = dataset.properties.get("compression") in ("off", "zle")

        def moved(size: int) -> None:
            progress.size += size
            self._moved(size)

        with self._senders:
            stream = Stream(
                lambda pipe: lzc.send(step.snapshot.name, base, pipe, flags, step.resume),
                partial(estimate, transfer, step),
                uncompressed and not dataset.is_encrypted,
                self._throttle,
                moved,
                self._is_alone,
            )
            if not stream.is_small:
                with stream:
                    self._target.receive(delivery, stream)
                return
        # A small stream has left the kernel, so it no longer counts as a sender.
        with stream:
            self._target.receive(delivery, stream)
