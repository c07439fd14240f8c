"""Locks that the kernel frees when their process dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zfscore.errors import Problem


class AlreadyRunning(Problem):
    pass


def run_folder() -> Path:
    folder = Path("/run/lifeboat")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def locked(name: str, job: str = "") -> Iterator[None]:
    """Holds the lock `name`. If it is taken, a named `job` gives up; anything else waits."""
    with (run_folder() / f"{name.replace('/', '+')[-240:]}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if job else 0))
        except BlockingIOError:
            raise AlreadyRunning(
                f"{job} is already running.", "This run left it alone.", "Try again when it ends."
            ) from None
        yield
