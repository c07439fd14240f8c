"""The environments that are kept from before package changes."""

import time
from contextlib import suppress
from pathlib import Path

from beadm import destroy, packages, records
from beadm.create import create
from beadm.model import Environment, System
from beadm.observe import boot_id, observe
from beadm.removal import is_untouched
from zfscore.errors import Problem
from zfscore.files import read_or_empty


def keep_before_change(system: System, running: Environment) -> str | None:
    """Returns the new environment's name, if one was due."""
    # unattended-upgrades starts dpkg for each package, which would push out every useful one.
    batch = read_or_empty(Path("/run/unattended-upgrades.pid")).decode().strip()
    mark = f"apt {boot_id()} {batch}" if batch and Path("/proc", batch).exists() else "apt"
    is_repeat = mark != "apt" and any(
        e.mark(records.AUTOMATIC) == mark for e in system.environments
    )
    if is_repeat or not system.setting(records.KEEP):
        return None
    # Nor must attempts to repair a broken upgrade push out the system from before it.
    if packages.is_half_done(Path("/")):
        return None
    name = stamped_name(system, "apt")
    create(system, name, running, properties={records.AUTOMATIC: mark})
    return name


def stamped_name(system: System, prefix: str) -> str:
    taken = {environment.name for environment in system.environments} | system.other_names
    seconds = range(int(time.time()), int(time.time()) + len(taken) + 1)
    stamps = (time.strftime("%Y-%m-%d-%H%M%S", time.localtime(second)) for second in seconds)
    return next(name for stamp in stamps if (name := f"{prefix}-{stamp}") not in taken)


def expired(system: System) -> list[str]:
    """Using one in any way takes its mark off, and with that makes it the user's."""
    automatic = [e for e in system.environments if e.mark(records.AUTOMATIC)]
    # Unlike the clock, transaction numbers never go back.
    automatic.sort(key=lambda e: int(e.datasets[0].properties["createtxg"]))
    return [environment.name for environment in automatic[: -system.setting(records.KEEP)]]


def prune(container: str) -> None:
    for name in expired(observe(container)):
        system = observe(container)
        # Whatever forbids destroying it is a reason to keep it.
        with suppress(Problem):
            removal = destroy.plan(system, system.named(name))
            if is_untouched(removal):
                destroy.destroy(system, removal)
