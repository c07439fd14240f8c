"""`make demo`, last scene: the machine's only disk is lost, and blank ones boot from its backup."""

import tempfile
from pathlib import Path

from tests.boot.recovery import DISK, SURVEY, backup_of, reborn, rescue


def say(text):
    print(f"\n\n== {text}", flush=True)


def show(machine, command):
    print(f"\n# {command}\n{machine.run(command, timeout=2400)}", end="", flush=True)


say("A machine with two boot environments replicates itself, and prints its recovery sheet")
backup = backup_of("plain")
print((backup / "sheet").read_text())
with tempfile.TemporaryDirectory() as name:
    say("Its disk is thrown away. Restore it onto two blank ones, as a mirror")
    with rescue(backup, Path(name), 2) as guest:
        guest.configure(f"ZFS 0 / (mirror: {DISK}2)")
        show(guest, "cat /root/restore.cfg")
        show(guest, "pc-sysinstall -c /root/restore.cfg")
    say("Start from those, through firmware and GRUB")
    with reborn(Path(name), "uefi") as desk:
        show(desk, "beadm list")
        show(desk, "lpreserver zpool list tank")
        if desk.sh(f"{SURVEY} survey tank late") != (backup / "survey").read_text():
            raise SystemExit("The restored machine differs from the lost one.")
        print("\nIts snapshots, properties and file checksums are those of the lost machine.")
