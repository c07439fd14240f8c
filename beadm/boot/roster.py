"""ESPs that join the machine, return to it and leave it."""

from collections.abc import Collection
from contextlib import suppress

from beadm import marks, records
from beadm.boot import esp as esps
from beadm.boot import firmware, loader
from beadm.boot.publish import Publisher, all_esps, publish
from beadm.model import System
from zfscore.errors import Problem


def _with_esps(system: System, uuids: list[str]) -> System:
    container = marks.set_marks(system.container, {records.ESPS: " ".join(uuids)})
    return system._replace(container=container)


def enrol(system: System, uuid: str) -> list[Problem]:
    """Raises unless that ESP has the menu and a loader afterwards. Returns warnings."""
    system = _with_esps(system, list(dict.fromkeys([*system.esps, uuid])))
    with Publisher(system) as publisher:
        publisher.run()
        for own in [esp for esp in publisher.esps if esp.partition_uuid == uuid]:
            loader.update_loaders([own])
        # Now that the loaders' folders exist, they get their stubs.
        warnings = publisher.run()
        if uuid not in (esp.partition_uuid for esp in publisher.esps):
            raise [*publisher.failures, Problem(f"The ESP {uuid} is not connected")][0]
    return warnings + firmware.register_first(system.esps)


def bootable(system: System) -> list[str]:
    """The ESPs that are connected, and whose loaders are whole."""
    with all_esps(system) as (found, _):
        pairs = zip(found, loader.loaders(found), strict=True)
        return [esp.partition_uuid for esp, each in pairs if not each.faults()]


def retire(system: System, uuids: Collection[str]) -> list[Problem]:
    """A menu that is no longer kept must not be left for firmware to start. Returns warnings."""
    warnings = []
    for uuid in uuids:
        try:
            if esps.is_present(uuid):
                with esps.opened(uuid) as esp:
                    loader.loaders([esp])[0].remove()
        except (Problem, OSError) as error:
            hint = "Unplug that disk, or firmware may start its outdated menu."
            warnings.append(Problem(f"{esps.device_name(uuid)} keeps its loader", str(error), hint))
        if firmware.is_uefi():
            # An entry that leads nowhere is passed over.
            with suppress(Problem):
                firmware.forget(uuid)
    _with_esps(system, [uuid for uuid in system.esps if uuid not in uuids])
    return warnings + publish(system.container.name)
