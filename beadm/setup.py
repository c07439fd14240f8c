"""Making the system at / boot through beadm's menu. Installing and adopting both end here."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from beadm import marks, records
from beadm.boot import firmware, inventory, loader, others
from beadm.boot.publish import Publisher, inspect
from beadm.hooks import install as hooks
from beadm.model import Environment, System
from beadm.observe import hostid, hostid_file, observe
from zfscore import libzfs
from zfscore.errors import Problem
from zfscore.files import replace_file

ROOT = Path("/")
# Otherwise systemd makes mount units from a list of environments that may be out of date.
CONTAINER_PROPERTIES = {"org.openzfs.systemd:ignore": "on"}


def new_hostid() -> str:
    return f"{1 + secrets.randbelow(0xFFFFFFFF):08x}"


def write_hostid(root: Path, digits: str = "") -> str:
    digits = digits or new_hostid()
    replace_file(root / "etc/hostid", bytes.fromhex(digits)[::-1])
    return digits


def equip(root: Path) -> None:
    hooks.install(root)
    for version in inventory.versions(root):
        hooks.rebuild_initrd(root, version)


def take_over_menu(
    system: System, running: Environment, esps: Sequence[str], *, is_adoption: bool
) -> list[Problem]:
    """An adoption gets no loader here: it must keep its old one for now."""
    libzfs.set_properties(system.container.name, CONTAINER_PROPERTIES)
    inspect(running, ROOT, reread_settings=True)
    marks.set_default(system, running.dataset)
    remarks = others.find_other_systems()
    marks.set_marks(
        system.container,
        {
            records.FORMAT: str(records.FORMAT_VERSION),
            records.ESPS: " ".join(esps),
            records.HOSTID: (hostid() if is_adoption else hostid_file()) or write_hostid(ROOT),
            records.ADOPTING: ("uefi" if firmware.is_uefi() else "bios") if is_adoption else "",
        },
    )
    with Publisher(observe(system.container.name)) as publisher:
        warnings = publisher.run()
        if is_adoption:
            return remarks + warnings
        # On a new system, every disk must boot.
        for failure in publisher.failures:
            raise failure
        if len(publisher.esps) < len(esps):
            raise Problem("An ESP has gone missing")
        loader.update_loaders(publisher.esps)
        # Now that the loaders' folders exist, they get their stubs.
        publisher.run()
    return remarks + warnings + firmware.register_first(list(esps))
