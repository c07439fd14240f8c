"""Shim and GRUB on the ESPs.

All environments share the loader and it has no fallback. So it only moves forward, one ESP at a
time, and the previous one stays beside it.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from beadm import packages
from beadm.boot import handover, script
from beadm.boot.esp import Esp
from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.shell import LOCAL, run

EFI_PACKAGES = ("shim-signed", "grub-efi-amd64-signed", "grub-efi-amd64-bin")
BIOS_PACKAGES = ("grub-pc-bin", "grub2-common")
STOCK_GRUB_INSTALL = "/usr/sbin/grub-install.distrib"

_MANIFEST = f"{script.HOME}/loader.json"
_PREVIOUS = f"{script.EFI_LOADER}-previous"
_REMOVABLE = "EFI/BOOT"
# In the order of writing: a new shim may refuse the old GRUB, but not the other way round.
_EFI_FILES = {
    "hashsum.mod": Path("/usr/lib/grub/x86_64-efi/hashsum.mod"),
    "grubx64.efi": Path("/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"),
    "mmx64.efi": Path("/usr/lib/shim/mmx64.efi.signed"),
    "shimx64.efi": Path("/usr/lib/shim/shimx64.efi.signed"),
}


class Loader:
    """The loaders of one ESP, compared with the packages of the system at /."""

    def __init__(self, esp: Esp, installed: dict[str, str], all_disks: list[BlockDevice]) -> None:
        self._esp = esp
        self._installed = installed
        disk = disks.disk_holding(esp.device, all_disks)
        self._bios_disk = disk if disk and disk.partitions(disks.BIOS_BOOT) else None
        try:
            self._manifest: dict[str, Any] = json.loads(esp.read(_MANIFEST))
        except ValueError:
            self._manifest = {"format": 1}
        if self._manifest.get("format") != 1:
            raise Problem(f"The loader on {esp.device} was put there by a newer beadm")

    def faults(self) -> list[str]:
        found = []
        if self._has(EFI_PACKAGES) or "efi" in self._manifest:
            if not self._efi_is_whole():
                found.append("its UEFI loader is missing or damaged")
            elif self._removable_changes():
                found.append(f"its {_REMOVABLE}, which new firmware would start, is not current")
        wants_bios = self._has(BIOS_PACKAGES) or "bios" in self._manifest
        if self._bios_disk and wants_bios and not self._bios_is_whole(self._bios_disk):
            found.append("its disk's BIOS loader is missing or damaged")
        return found

    def update_efi(self, *, removable: bool) -> None:
        """`removable` also fills the path that firmware tries when it has no entry."""
        is_whole = self._efi_is_whole()
        if not is_whole and self._is_behind("efi", EFI_PACKAGES):
            # Firmware may have revoked this system's older loader, so only a copy will do.
            copy = {n: self._esp.read(f"{_REMOVABLE}/{_removable_name(n)}") for n in _EFI_FILES}
            if _digest(*copy.values()) == self._manifest["efi"]["digest"]:
                self._write(script.EFI_LOADER, copy)
        elif self._has(EFI_PACKAGES) and (not is_whole or self._is_ahead("efi", EFI_PACKAGES)):
            if is_whole:
                self._write(_PREVIOUS, self._current_efi() | {"grub.cfg": self._stub()})
            files = {name: source.read_bytes() for name, source in _EFI_FILES.items()}
            self._write(script.EFI_LOADER, {"grub.cfg": self._stub(), **files})
            self._record("efi", EFI_PACKAGES, _digest(*files.values()))
        if removable and self._efi_is_whole():
            self._write(_REMOVABLE, self._removable_changes())

    def update_bios(self) -> None:
        disk = self._bios_disk
        if not disk or not self._has(BIOS_PACKAGES):
            return
        if self._bios_is_whole(disk) and not self._is_ahead("bios", BIOS_PACKAGES):
            return
        # The core image on the disk works only with the modules of its own build, so the new
        # ones go into the folder that it does not use.
        is_a = self._manifest.get("bios", {}).get("folder") == "bios-a"
        folder = "bios-b" if is_a else "bios-a"
        home = self._esp.path / script.HOME / folder
        self._esp.write(f"{script.HOME}/{folder}/grub/grub.cfg", self._stub())
        options = ["--target=i386-pc", f"--boot-directory={home}", "--locales=", "--themes="]
        # The first run only copies, so that all is on the disk before the boot code changes.
        run(LOCAL, STOCK_GRUB_INSTALL, *options, "--no-bootsector", disk.path)
        run(LOCAL, "sync", "--file-system", str(home))
        _write_boot_code(home / "grub/i386-pc", disk)
        self._record("bios", BIOS_PACKAGES, self._bios_digest(disk, folder), folder=folder)

    def remove(self) -> None:
        """Firmware then passes over this disk. Other systems' files stay."""
        if self._bios_disk and self._bios_is_whole(self._bios_disk):
            with open(self._bios_disk.path, "r+b") as device:
                device.write(handover.BOOT_CODE)
                os.fsync(device.fileno())
        folders = [script.EFI_LOADER, _PREVIOUS, script.HOME]
        if self._esp.read(f"{_REMOVABLE}/grub.cfg").startswith(script.NOTICE.encode()):
            folders.insert(0, _REMOVABLE)
        for folder in (self._esp.path / name for name in folders):
            if folder.exists():
                shutil.rmtree(folder)

    def _has(self, names: tuple[str, ...]) -> bool:
        return all(name in self._installed for name in names)

    def _is_behind(self, kind: str, names: tuple[str, ...]) -> bool:
        return any(packages.is_newer(there, here) for here, there in self._differing(kind, names))

    def _is_ahead(self, kind: str, names: tuple[str, ...]) -> bool:
        return bool(self._differing(kind, names)) and not self._is_behind(kind, names)

    def _differing(self, kind: str, names: tuple[str, ...]) -> list[tuple[str, str]]:
        """The versions of each package that differs: in this system, and on the ESP."""
        recorded = self._manifest.get(kind, {}).get("versions", {})
        pairs = [(self._installed.get(n, "0"), recorded[n]) for n in names if n in recorded]
        return [(here, there) for here, there in pairs if here != there]

    def _current_efi(self) -> dict[str, bytes]:
        return {name: self._esp.read(f"{script.EFI_LOADER}/{name}") for name in _EFI_FILES}

    def _efi_is_whole(self) -> bool:
        recorded: str = self._manifest.get("efi", {}).get("digest", "")
        return recorded == _digest(*self._current_efi().values())

    def _bios_is_whole(self, disk: BlockDevice) -> bool:
        recorded = self._manifest.get("bios")
        return bool(recorded and recorded["digest"] == self._bios_digest(disk, recorded["folder"]))

    def _bios_digest(self, disk: BlockDevice, folder: str) -> str:
        with open(disk.path, "rb") as device:
            # A partition has a cache of its own, so the disk's may be out of date.
            os.posix_fadvise(device.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            boot_code = device.read(440)
            device.seek(disk.partitions(disks.BIOS_BOOT)[0].start * 512)
            core = device.read(256 << 10)
        modules = sorted((self._esp.path / script.HOME / folder).glob("grub/i386-pc/*.mod"))
        return _digest(boot_code, core, *(module.read_bytes() for module in modules))

    def _removable_changes(self) -> dict[str, bytes]:
        present = self._esp.read(f"{_REMOVABLE}/BOOTX64.EFI")
        has_stub = self._esp.read(f"{_REMOVABLE}/grub.cfg").startswith(script.NOTICE.encode())
        # Windows puts its loader back there, and leaves the files around it.
        if present and (
            not has_stub or present == self._esp.read("EFI/Microsoft/Boot/bootmgfw.efi")
        ):
            return {}
        files = {} if has_stub else {"grub.cfg": self._stub()}
        files |= {_removable_name(n): c for n, c in self._current_efi().items()}
        return {n: c for n, c in files.items() if self._esp.read(f"{_REMOVABLE}/{n}") != c}

    def _stub(self) -> bytes:
        published = self._esp.read(f"{script.EFI_LOADER}/grub.cfg")
        return published or script.stub(self._esp.serial, []).encode()

    def _write(self, folder: str, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            if self._esp.read(f"{folder}/{name}") != content:
                self._esp.write(f"{folder}/{name}", content)

    def _record(self, kind: str, names: tuple[str, ...], digest: str, **more: str) -> None:
        versions = {name: self._installed[name] for name in names}
        self._manifest[kind] = {"versions": versions, "digest": digest, **more}
        self._esp.write(_MANIFEST, json.dumps(self._manifest, indent=2).encode())


def loaders(esps: list[Esp]) -> list[Loader]:
    installed = packages.installed(Path("/"), [*EFI_PACKAGES, *BIOS_PACKAGES])
    all_disks = disks.list_disks()
    return [Loader(esp, installed, all_disks) for esp in esps]


def update_loaders(esps: list[Esp]) -> None:
    for loader in loaders(esps):
        loader.update_efi(removable=True)
        loader.update_bios()


def _removable_name(name: str) -> str:
    return name.replace("shimx64.efi", "BOOTX64.EFI")


def _write_boot_code(images: Path, disk: BlockDevice) -> None:
    run(LOCAL, "/usr/lib/grub/i386-pc/grub-bios-setup", f"--directory={images}", disk.path)


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
