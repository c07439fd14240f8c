"""The frame around every change: one at a time, and undone if the menu cannot follow."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from beadm import records
from beadm.boot.publish import publish
from beadm.model import Environment, System
from beadm.observe import observe
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.terminal import require_root

# Left by `beadm init` for the rest of this boot.
ADOPTION_IS_NEXT = Path("/run/beadm-adoption-is-next")


@contextmanager
def exclusive(container: str, *, needs_menu: bool = True) -> Iterator[System]:
    require_root()
    with locked("beadm"):
        system = observe(container)
        if needs_menu and not system.is_set_up:
            raise Problem(
                "beadm does not manage this system's boot menu yet",
                try_next="See what it would change with: beadm init --dry-run",
            )
        yield system


@contextmanager
def reversible(system: System) -> Iterator[ExitStack]:
    """Gives the stack on which each step leaves its inverse. An error runs them."""
    with ExitStack() as undo:
        undo.callback(_restore_menu, system.container.name)
        yield undo
        undo.pop_all()


def _restore_menu(container: str) -> None:
    # The error that led here is the one to report.
    with suppress(Problem, OSError):
        publish(container)


def require_own_loader(system: System) -> None:
    """A choice of environment means nothing to the loader that the machine had before."""
    if records.ADOPTING in system.container.local and not ADOPTION_IS_NEXT.exists():
        raise Problem(
            "This machine still starts through its previous boot loader",
            try_next="Run `beadm init` again, then restart.",
        )


def claimed(environment: Environment) -> AbstractContextManager[None]:
    """Keeps other commands off an environment that is mounted where they cannot see it."""
    return locked(
        f"beadm-{environment.datasets[0].guid}",
        f"A command that uses boot environment '{environment.name}'",
    )


def being_imported(name: str) -> AbstractContextManager[None]:
    return locked(f"beadm-import-{name}", f"An import of '{name}'")
