"""Working inside an idle environment by hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beadm import chroot, marks, mounting, records
from beadm.boot.publish import inspect, publish
from beadm.model import Environment, System
from beadm.session import claimed, exclusive
from zfscore.errors import Problem


@contextmanager
def visited(system: System, environment: Environment) -> Iterator[Path]:
    if environment is system.running:
        raise Problem(f"Boot environment '{environment.name}' is the one that is running")
    with claimed(environment), mounting.opened(system, environment) as root:
        # Whatever is done there must not be pruned.
        marks.set_marks(environment, {records.AUTOMATIC: ""})
        with chroot.prepared(root):
            yield root


def catch_up(container: str, name: str) -> list[Problem]:
    """Lets the menu follow whatever was done to an environment by hand."""
    with exclusive(container, needs_menu=False) as system:
        if not system.is_set_up:
            return []
        with mounting.opened(system, system.named(name)) as root:
            inspect(system.named(name), root, reread_settings=True)
        return publish(container)
