"""How far a running transfer has come, for other processes to show."""

from pathlib import Path
from typing import NamedTuple

from lpreserver import store


class Progress(NamedTuple):
    pid: int
    # In bytes. The total is ZFS's estimate, and 0 until it is known.
    done: int = 0
    total: int = 0
    rate: int = 0
    # Why the run is waiting to try again.
    waiting: str = ""


def publish(job_id: str, progress: Progress) -> None:
    store.save(f"progress-{job_id}", progress._asdict(), is_volatile=True)


def withdraw(job_id: str) -> None:
    store.forget(f"progress-{job_id}")


def of(job_id: str) -> Progress | None:
    fields = store.load(f"progress-{job_id}")
    if not Path("/proc", str(fields.get("pid"))).exists():
        return None
    return Progress(*map(fields.__getitem__, Progress._fields))
