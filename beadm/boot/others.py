"""Menu entries for other systems, and the user's own from /etc/grub.d."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from beadm.boot import esp, script, settings
from beadm.boot.publish import OTHER_SYSTEMS
from zfscore import disks
from zfscore.errors import Problem
from zfscore.files import ensure_file
from zfscore.shell import feed

# 01 is the customary place for passwords. The others below 30 describe this system.
_SCRIPTS = """
pkgdatadir=/usr/share/grub
: "${GRUB_DISABLE_OS_PROBER:=true}"
for script in /etc/grub.d/01_* /etc/grub.d/[3-9]*; do
    case $script in */30_uefi-firmware | */41_custom | *~ | *.dpkg-*) continue ;; esac
    if [ -x "$script" ]; then "$script" || exit; fi
done
if [ -f /boot/grub/custom.cfg ]; then cat /boot/grub/custom.cfg; fi
"""
_WINDOWS = "Microsoft/Boot/bootmgfw.efi"
# Of those in one folder, the first is what its owner starts.
_LOADERS = ("shimx64.efi", "grubx64.efi", "systemd-bootx64.efi", "refind_x64.efi", "vmlinuz.efi")


def find_other_systems() -> list[Problem]:
    """Returns warnings: this system's own entries matter more than these."""
    try:
        ensure_file(OTHER_SYSTEMS, _entries(), 0o600)
    except Problem as problem:
        return [Problem("The entries for other systems stay as they were", str(problem))]
    return []


def _entries() -> str:
    own = feed(["sh"], settings.SOURCE + _SCRIPTS)
    if re.search(r"(?m)^\s*password\s", own):
        raise Problem(
            "/etc/grub.d has a password in clear.",
            "It would lie on the ESP for all to read; use password_pbkdf2.",
        )
    lines = [script.NOTICE, 'if [ "$grub_platform" = efi ]; then', "  true"]
    for title, serial, path in _efi_loaders():
        if path.lower() not in own.lower():
            body = [
                f"search --no-floppy --fs-uuid --set=other {script.quoted(serial)}",
                f"chainloader ($other){script.quoted(path)}",
            ]
            lines += script.indented(script.entry(title, f"other-{serial}-{title}", body))
    # Scripts in /etc/grub.d expect this of the stock header.
    lines += ["fi", "set menuentry_id_option=--id", own]
    return "\n".join(lines)


def _efi_loaders() -> Iterator[tuple[str, str, str]]:
    """Title, FAT serial number and path of each loader on any ESP of this machine."""
    for disk in disks.list_disks():
        for partition in disk.partitions(disks.ESP):
            with suppress(Problem), esp.glanced_at(partition.path) as folder:
                yield from ((title, partition.uuid, path) for title, path in _loaders_in(folder))


def _loaders_in(root: Path) -> Iterator[tuple[str, str]]:
    if (root / "EFI" / _WINDOWS).exists():
        yield "Windows", f"/EFI/{_WINDOWS}"
    for folder in sorted((root / "EFI").glob("*")):
        found = [name for name in _LOADERS if (folder / name).exists()]
        if found and not re.fullmatch(r"boot|lifeboat.*", folder.name, re.IGNORECASE):
            yield f"Other loader: {folder.name}", f"/EFI/{folder.name}/{found[0]}"
