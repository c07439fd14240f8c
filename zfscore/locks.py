"""Locks that the kernel frees when their process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from zfscore.errors import Problem
from zfscore.threads import Background


class AlreadyRunning(Problem):
    pass


# A forked child must not keep a lock alive that its parent has lost by dying.
_held: set[IO[str]] = set()


def _disown() -> None:
    while _held:
        _held.pop().close()


os.register_at_fork(after_in_child=_disown)


def run_folder() -> Path:
    folder = Path("/run/lifeboat")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def locked(name: str, job: str = "", patience: float = 0) -> Iterator[None]:
    """Holds the lock `name`. If it is taken, a named `job` gives up after `patience` seconds;
    anything else waits.
    """
    with (run_folder() / f"{name.replace('/', '+')[-240:]}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if job else 0))
        except BlockingIOError:
            if not (patience and _awaited(file.fileno(), patience)):
                raise AlreadyRunning(
                    f"{job} is already running.",
                    "This run left it alone.",
                    "Try again when it ends.",
                ) from None
        _held.add(file)
        try:
            yield
        finally:
            _held.discard(file)


def _awaited(lock: int, seconds: float) -> bool:
    """Queues up, since polling would rarely find the gap between two runs of a busy job."""
    # The copy shares the lock, and drops one that comes too late.
    copy = os.dup(lock)

    def queue() -> None:
        try:
            fcntl.flock(copy, fcntl.LOCK_EX)
        finally:
            os.close(copy)

    return Background(queue).wait(seconds)
