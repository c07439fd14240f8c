"""Whether a backup will be enough to start a blank machine."""

from pathlib import Path

from beadm import packages
from beadm.boot import loader
from beadm.observe import observe, running_container
from lpreserver.config.model import Config, Route
from zfscore import names
from zfscore.errors import Problem

_UNBOOTABLE = "A machine cannot be started from the backup in {}."


def doubts(config: Config, route: Route) -> list[Problem]:
    """Says nothing of a route that was never meant to carry the system."""
    try:
        container = running_container()
    except Problem:
        return []
    if not names.is_within(container, route.dataset):
        return []
    system, scope = observe(container), config.scope("replication-exclude", route.dataset)
    what = _UNBOOTABLE.format(route.destination)
    if not system.is_set_up:
        why = "beadm does not manage this system's boot menu."
        return [Problem(what, why, "See: beadm init --dry-run")]
    vital = {d.name for e in (system.running, system.default) if e for d in e.datasets}
    if lost := sorted(name for name in vital if not scope.covers(name) or config.is_unwanted(name)):
        cause = "is excluded" if scope.recursive else "is left out while `recursive` is off"
        return [Problem(what, f"{lost[0]} holds the system, and {cause}.")]
    loaders = [*loader.EFI_PACKAGES, *loader.BIOS_PACKAGES]
    if missing := sorted(set(loaders) - packages.installed(Path("/"), loaders).keys()):
        return [
            Problem(
                "A restore onto other firmware would need a package mirror.",
                try_next=f"To have both loaders in the backup: apt install {' '.join(missing)}",
            )
        ]
    return []
