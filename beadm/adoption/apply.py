"""Adopting a system. Its old loader can start it after each step, and each can be repeated."""

import re
import secrets
from pathlib import Path

from beadm import setup
from beadm.adoption.plan import SETTINGS, SNAPSHOT, Adoption
from beadm.boot import firmware, loader
from beadm.boot.publish import all_esps, publish
from beadm.create import take_snapshot
from beadm.model import System
from beadm.observe import observe
from beadm.session import ADOPTION_IS_NEXT
from zfscore import libzfs, lzc, mount_cache, mounts, names, partitions
from zfscore.errors import Problem
from zfscore.files import ensure_file, read_or_empty
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, options, run

_FSTAB = Path("/etc/fstab")
_ON_DEMAND = ["noauto", "nofail", "x-systemd.automount", "x-systemd.idle-timeout=60"]


def adopt(system: System, adoption: Adoption) -> list[Problem]:
    if not lzc.exists(f"{adoption.environment.dataset}@{SNAPSHOT}"):
        take_snapshot(adoption.environment, SNAPSHOT)
    for candidate in adoption.blank:
        partitions.format_esp(candidate.partition.partition_uuid)
    for candidate in adoption.sharing_a_serial:
        run(LOCAL, "fatlabel", "--volume-id", candidate.partition.path, secrets.token_hex(4))
    if adoption.boot_dataset:
        _copy_boot_inside()
    ensure_file(_FSTAB, adjusted_fstab(read_or_empty(_FSTAB).decode(errors="surrogateescape")))
    if adoption.boot_dataset:
        _retire(adoption.boot_dataset, system.pool)
    if adoption.settings_dataset:
        _share_settings(adoption.settings_dataset)
    setup.equip(setup.ROOT)
    uuids = [candidate.partition.partition_uuid for candidate in adoption.esps]
    warnings = setup.take_over_menu(system, adoption.environment, uuids, is_adoption=True)
    if Path("/", mount_cache.FOLDER, system.pool).exists():
        mount_cache.write_mount_cache(setup.ROOT, system.pool)
    _offer_loader(observe(system.container.name), adoption)
    ADOPTION_IS_NEXT.touch()
    return warnings


def adjusted_fstab(text: str) -> str:
    lines = []
    for line in text.splitlines():
        fields = line.split()
        is_entry = len(fields) >= 4 and not fields[0].startswith("#")
        if is_entry and fields[1] == "/boot":
            lines.append(f"# /boot is part of the boot environment: {line}")
        elif is_entry and fields[2] == "vfat" and re.fullmatch(r"(/boot)?/efi\d*", fields[1]):
            options = [o for o in fields[3].split(",") if o not in ("auto", *_ON_DEMAND)]
            lines.append(" ".join([*fields[:3], ",".join(options + _ON_DEMAND), *fields[4:]]))
        else:
            lines.append(line)
    return "".join(f"{line}\n" for line in lines)


def _copy_boot_inside() -> None:
    # A bind mount of / alone shows the folder that /boot covers.
    with scratch_folder() as folder, mounts.mounted("/", folder, flags=mounts.BIND):
        run(LOCAL, "cp", "--archive", "--one-file-system", "/boot/.", str(folder / "boot"))
    run(LOCAL, "zpool", "sync")


def _share_settings(dataset: str) -> None:
    # It gets its mount point only when it is whole.
    if not lzc.exists(dataset):
        unmounted = {"mountpoint": "none", "org.openzfs.systemd:ignore": "off"}
        run(LOCAL, "zfs", "create", *options("-o", unmounted), dataset)
    if libzfs.get_properties(dataset, ["mountpoint"])["mountpoint"] not in ("none", SETTINGS):
        raise Problem(f"{dataset} exists already", try_next="Rename it, and run this again.")
    Path(SETTINGS).mkdir(exist_ok=True)
    with scratch_folder() as folder, mounts.mounted(dataset, folder, "zfs"):
        run(LOCAL, "cp", "--archive", f"{SETTINGS}/.", str(folder))
    _for_the_machine("zfs", "set", f"mountpoint={SETTINGS}", dataset)


def _for_the_machine(*command: str) -> None:
    """This process's own mounts are private. They follow the machine's."""
    run(LOCAL, "nsenter", "--mount", "--target=1", *command)


def _retire(dataset: str, root_pool: str) -> None:
    pool = names.pool_of(dataset)
    # With noauto alone it keeps a mount unit, which /boot/efi would pull in.
    libzfs.set_properties(dataset, {"canmount": "noauto", "org.openzfs.systemd:ignore": "on"})
    if pool != root_pool:
        Path("/", mount_cache.FOLDER, pool).unlink(missing_ok=True)
        for link in Path("/etc/systemd/system").glob(f"*/zfs-import-{pool}.service"):
            link.unlink()
    _for_the_machine("umount", "--recursive", "--lazy", "/boot")
    run(LOCAL, "systemctl", "daemon-reload")


def _offer_loader(system: System, adoption: Adoption) -> None:
    first = adoption.esps[0] if adoption.is_uefi else adoption.first_bios_disk
    with all_esps(system) as (esps, _):
        for esp, each in zip(esps, loader.loaders(esps), strict=True):
            each.update_efi(removable=False)
            if not adoption.is_uefi and esp.partition_uuid == first.partition.partition_uuid:
                each.update_bios()
    publish(system.container.name)
    if adoption.is_uefi:
        firmware.boot_next(firmware.register(first.partition.partition_uuid))
