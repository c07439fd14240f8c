"""UEFI's own list of things to boot."""

import re
from pathlib import Path

from beadm.boot.esp import is_present
from beadm.boot.script import EFI_LOADER
from zfscore import disks
from zfscore.errors import Problem
from zfscore.shell import LOCAL, run

_SHIM = "\\" + f"{EFI_LOADER}/shimx64.efi".replace("/", "\\")
_GLOBAL = "8be4df61-93ca-11d2-aa0d-00e098032b8c"


def is_uefi() -> bool:
    return Path("/sys/firmware/efi").exists()


def is_secure_boot() -> bool:
    variable = Path(f"/sys/firmware/efi/efivars/SecureBoot-{_GLOBAL}")
    # Four bytes of attributes come first.
    return variable.exists() and variable.read_bytes()[4:] == b"\1"


def entries_for(listing: str, partition_uuid: str) -> list[str]:
    found = re.findall(r"(?m)^Boot([0-9A-F]{4})(.*)", listing)
    wanted = (partition_uuid.lower(), _SHIM.lower())
    return [number for number, rest in found if all(part in rest.lower() for part in wanted)]


def register(partition_uuid: str) -> str:
    """Returns the number of the ESP's entry, which is not yet in the boot order if it is new."""
    if not entries_for(_listing(), partition_uuid):
        device = disks.by_partition_uuid(partition_uuid).resolve()
        in_sysfs = Path("/sys/class/block", device.name).resolve()
        number = (in_sysfs / "partition").read_text().strip()
        place = ["--disk", f"/dev/{in_sysfs.parent.name}", "--part", number]
        run(LOCAL, "efibootmgr", "--create-only", *place, "--label", "Lifeboat", "--loader", _SHIM)
    for entry in entries_for(_listing(), partition_uuid):
        return entry
    raise Problem("The firmware did not keep a new boot entry")


def forget(partition_uuid: str) -> None:
    for entry in entries_for(_listing(), partition_uuid):
        run(LOCAL, "efibootmgr", "--delete-bootnum", "--bootnum", entry)


def put_first(partition_uuids: list[str]) -> None:
    """Makes those of these ESPs that are connected the first in the boot order."""
    entries = [register(uuid) for uuid in partition_uuids if is_present(uuid)]
    rest = [entry for entry in _order(_listing()) if entry not in entries]
    run(LOCAL, "efibootmgr", "--bootorder", ",".join(entries + rest))


def register_first(partition_uuids: list[str]) -> list[Problem]:
    """Like `put_first`, under any firmware. Without an entry a disk still boots, so it warns."""
    try:
        if is_uefi():
            put_first(partition_uuids)
    except Problem as problem:
        hint = "Choose the disk in the firmware's boot menu."
        return [Problem("The firmware took no boot entry", problem.why, hint)]
    return []


def is_first(partition_uuids: list[str]) -> bool:
    listing = _listing()
    ours = {entry for uuid in partition_uuids for entry in entries_for(listing, uuid)}
    return bool(ours.intersection(_order(listing)[:1]))


def _order(listing: str) -> list[str]:
    order = re.search(r"(?m)^BootOrder: (\S+)", listing)
    return order[1].split(",") if order else []


def boot_next(entry: str) -> None:
    run(LOCAL, "efibootmgr", "--bootnext", entry)


def _listing() -> str:
    return run(LOCAL, "efibootmgr", "--verbose")
