"""Whether a system can be adopted, and by which steps."""

from collections.abc import Iterator
from typing import NamedTuple

from beadm import faults
from beadm.adoption.survey import Candidate, Survey
from beadm.boot import esp, loader
from beadm.boot.selection import space_for
from beadm.model import Environment, System
from zfscore import disks, names
from zfscore.errors import Problem

SNAPSHOT = "before-beadm"
# Shared, or an old environment would bring back an old, shorter retention.
SETTINGS = "/etc/lpreserver"
_NEEDED = ("zfs-initramfs", "initramfs-tools", "grub2-common", "dosfstools", "iproute2")
# Going back to an old environment would otherwise keep new programs, or a new package database.
_MUST_BE_INSIDE = ("/usr", "/etc", "/var", "/var/lib", "/var/lib/dpkg", "/boot/grub")
_RIVALS = {
    "proxmox-kernel-helper": "proxmox-boot-tool rewrites the ESPs",
    "zsys": "zsys destroys datasets that it takes for its own",
    "dracut": "its initrds come from dracut, and beadm's hooks are for initramfs-tools",
}


class Adoption(NamedTuple):
    environment: Environment
    # The dataset at /boot, if that is not part of the environment.
    boot_dataset: str | None
    esps: list[Candidate]
    is_uefi: bool
    # The dataset to make for /etc/lpreserver, if that has none.
    settings_dataset: str | None
    unshared: tuple[str, ...]

    @property
    def blank(self) -> list[Candidate]:
        return [candidate for candidate in self.esps if not candidate.partition.content]

    @property
    def sharing_a_serial(self) -> list[Candidate]:
        """All but one of those copied with dd. The mounted one keeps what fstab knows."""
        ordered = sorted(self.esps, key=lambda c: not c.partition.mountpoints)
        serials = [candidate.partition.uuid for candidate in ordered]
        return [c for n, c in enumerate(ordered) if serials[n] and serials[n] in serials[:n]]

    @property
    def first_bios_disk(self) -> Candidate:
        return next(c for c in self.esps if c.disk.partitions(disks.BIOS_BOOT))

    def steps(self) -> Iterator[str]:
        yield f"Take the snapshot {self.environment.dataset}@{SNAPSHOT}."
        if self.boot_dataset:
            yield (
                f"Copy /boot into the root dataset and stop mounting {self.boot_dataset}, "
                "which stays as it is."
            )
        if self.settings_dataset:
            yield f"Move {SETTINGS} to the new dataset {self.settings_dataset}, for all to share."
        if self.unshared:
            yield (
                f"Leave {', '.join(self.unshared)} inside the environment. Their files go back in "
                "time with it; give those that hold data a dataset of their own."
            )
        for candidate in self.blank:
            yield f"Format the unused ESP {candidate.partition.path}."
        for candidate in self.sharing_a_serial:
            yield f"Give the ESP {candidate.partition.path} a serial number of its own."
        yield "Mount the ESPs in /etc/fstab only on demand, so that a lost disk cannot stop a boot."
        yield "Hook into apt, kernel updates, update-grub and grub-install; rebuild the initrds."
        yield (
            f"Write the menu to {', '.join(c.partition.path for c in self.esps)}, with "
            f"'{self.environment.name}' as the default. It switches hibernation off."
        )
        if self.is_uefi:
            yield "Install the loader beside the present one, and have the firmware try it once."
            yield "When that has worked, put it first in the boot order."
        else:
            yield f"Replace the BIOS loader on {self.first_bios_disk.disk.path}."
            yield "When that has booted, replace the loader on the pool's other disks."


def plan_adoption(survey: Survey) -> Adoption:
    running = survey.system.running
    if not running:
        raise Problem("This system cannot be adopted", "Its root dataset's mountpoint is not /.")
    running = running._replace(inventory=survey.inventory)
    if obstacles := list(_obstacles(survey, running)):
        raise Problem("This system cannot be adopted; nothing was changed", "\n".join(obstacles))
    boot = _outside(survey, running, "/boot")
    settings = None if _outside(survey, running, SETTINGS) else _settings_dataset(survey.system)
    unshared = tuple(path for path in survey.unshared if path != SETTINGS)
    return Adoption(running, boot, survey.esps, survey.is_uefi, settings, unshared)


def _settings_dataset(system: System) -> str:
    """It holds a key, so it stays below whatever encrypts the environments."""
    container = system.container
    is_own_root = container.properties.get("encryptionroot") == container.name
    return f"{container.name if is_own_root else names.parent_of(container.name)}/lpreserver"


def _outside(survey: Survey, running: Environment, path: str) -> str | None:
    sources = (mount.source for mount in survey.mounts if mount.path == path)
    return next((s for s in sources if not names.is_within(s, running.dataset)), None)


def _obstacles(survey: Survey, running: Environment) -> Iterator[str]:
    if survey.distribution != "debian":
        yield f"It is {survey.distribution}; beadm knows only Debian's GRUB and initramfs."
        return
    yield from (
        f"{why}; remove {name}." for name, why in _RIVALS.items() if name in survey.installed
    )
    firmware = (*loader.EFI_PACKAGES, "efibootmgr") if survey.is_uefi else loader.BIOS_PACKAGES
    if absent := sorted({*_NEEDED, *firmware} - survey.installed):
        yield f"Packages are missing. Run: apt install {' '.join(absent)}"
    if not survey.has_beadm:
        yield "beadm is in neither /usr/bin nor /usr/local/bin, where boot and apt look for it."
    for path in _MUST_BE_INSIDE:
        if source := _outside(survey, running, path):
            yield f"{path} is {source}, outside {running.dataset}; move its files inside."
    if "/home" in survey.unshared:
        yield f"/home has files in {running.dataset}, which must not go back with it; move them."
    if any(mount.path == "/boot" and mount.kind != "zfs" for mount in survey.mounts):
        yield "/boot is a partition of its own; move its files into the root dataset."
    if reason := faults.why_unbootable(survey.system, running):
        yield f"It could not boot from an ESP: {reason}."
        if "not encrypted" in reason:
            root = running.datasets[0].properties.get("encryptionroot", "DATASET")
            yield (
                f"To be asked for the passphrase instead: zfs set keylocation=prompt {root}; "
                "move the key file out of /etc/zfs and remove any hook that copies it; "
                "update-initramfs -c -k all"
            )
    yield from _esp_obstacles(survey, running)


def _esp_obstacles(survey: Survey, running: Environment) -> Iterator[str]:
    if not survey.esps:
        listed = ", ".join(disk.path for disk in survey.disks)
        yield f"No EFI system partition is on {listed}; make one of 512 MiB or more (type EF00)."
    elif not survey.is_uefi and not any(c.disk.partitions(disks.BIOS_BOOT) for c in survey.esps):
        yield "No disk has both an ESP and a BIOS boot partition (type EF02)."
    kernels = faults.usable_kernels(survey.system, running)
    # The running kernel, and a second to try.
    needed = esp.RESERVE + 2 * space_for(kernels[0].blobs if kernels else ())
    for _, partition, room in survey.esps:
        if partition.content not in ("vfat", ""):
            yield f"The ESP {partition.path} holds {partition.content}; GRUB can write only to FAT."
        elif room < needed:
            yield f"The ESP {partition.path} has {room >> 20} MiB free, and needs {needed >> 20}."
