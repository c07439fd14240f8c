"""Disks with a system on them, made by a script in a guest and cached by all that shaped them."""

import subprocess
from pathlib import Path

from tests.lab.guest import Guest
from tests.lab.image import INSTALLER, archive_image, cached, code_in
from tests.lab.machine import drive

SYSTEMS = Path(__file__).parent / "systems"
# Of lpreserver, only its settings shape an installation. A booted system gets the checkout anew.
_SOURCES = ("beadm", "grub-theme", INSTALLER, "lpreserver/config", "zfscore")
_MOST_DISKS = 7


def installed(name, media=archive_image):
    """The folder with the disks `system1`... that `systems/NAME.sh` has written to."""
    source = media()
    script = (SYSTEMS / "common.sh").read_text() + (SYSTEMS / f"{name}.sh").read_text()
    return cached(
        f"system-{name}",
        f"{source.name} {script} {code_in(*_SOURCES)}",
        lambda out, log: _install(script, source, out, log),
    )


def _install(script, source, out, log):
    disks = [out / f"system{number}" for number in range(1, _MOST_DISKS + 1)]
    options = drive("media", source / "media", "raw,readonly=on")
    for disk in disks:
        with disk.open("wb") as sparse:
            sparse.truncate(24 << 30)
        options += drive(disk.name, disk, "raw")
    # One processor, as for a System: emulating several can crash the kernel.
    with Guest("-smp", "1", *options) as guest:
        command = guest.ssh("-n", f"set -eo pipefail\n{script}\nsync")
        if status := subprocess.call(command, stdout=log, stderr=log):
            log.write(guest.console()[-1500:] * guest.has_crashed())
            log.flush()
            raise subprocess.CalledProcessError(status, "the script")
    for disk in disks:
        if not disk.stat().st_blocks:
            disk.unlink()
