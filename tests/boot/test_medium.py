"""The boot medium and its wizard, by keystrokes."""

from contextlib import contextmanager

import pytest

from tests.boot.desk import COUNTDOWN, Desk
from tests.boot.recovery import SURVEY, backup_of, blank, copy, reborn
from tests.lab.image import medium_image
from tests.lab.machine import drive

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]


@contextmanager
def live(folder, firmware, as_disc):
    """Its disks `system1`... and `backup` are those in `folder`."""
    image = medium_image() / "lifeboat.iso"
    with Desk(folder / "nothing", firmware) as desk:
        desk.options = drive("stick", image, "raw,readonly=on", ",bootindex=0")
        if as_disc:
            desk.options = ["-drive", f"if=none,id=disc,media=cdrom,file={image}"]
            desk.options += ["-device", "virtio-scsi", "-device", "scsi-cd,drive=disc,bootindex=0"]
        for disk in sorted(folder.iterdir(), reverse=True):
            desk.options += drive(disk.name, disk, "raw")
        desk.power_on()
        desk.expect(COUNTDOWN)
        desk.press("down", "ret")
        yield desk


def answer(desk, *dialogue):
    for question, reply in dialogue:
        desk.expect(question)
        desk.type(f"{reply}\n")


def number_of(desk, row):
    return desk.expect(rf"\n +\d+  [^\n]*{row}").rpartition("\n")[2].split()[0]


def finish(desk):
    answer(desk, ("Erase these disks", "y"))
    assert desk.expect("finished!|EXITERROR[^?]*And now", 2400).endswith("Installation finished!")
    answer(desk, ("This is a shell", "sync; echo $((6 * 7)) done"))
    desk.expect("42 done")


def test_the_wizard_installs_from_a_stick_under_uefi(tmp_path):
    for name in ("system1", "system2"):
        blank(tmp_path / name)
    with live(tmp_path, "uefi", as_disc=False) as desk:
        answer(desk, ("What shall it be", "1"), ("Keyboard layout", "us"))
        chosen = [number_of(desk, name) for name in ("system2", "system1")]
        answer(desk, ("Disks to erase", " ".join(chosen)), ("Swap", "256"))
        shapes = desk.expect(r"Shape \[1\]")
        assert "mirror" in shapes
        assert "raidz" not in shapes
        answer(
            desk,
            *(("", "1"), ("Pool name", "")),
            *(("Dataset, or", "/etc"), ("cannot be a dataset", "/opt compression=zstd")),
            *(("Dataset, or", ""), ("Encrypt it", "n"), ("Host name", "guided")),
            *(("Time zone", "europe/berlin"), ("More packages", ""), ("user name", "admin")),
            *(("Your password", "secret"), ("again", "secret")),
        )
        finish(desk)
    with Desk(tmp_path) as desk:
        desk.boot()
        facts = (
            "hostname; zfs get -Ho value compression /opt; id -nG admin; dpkg -l | grep -c live-"
        )
        assert desk.sh(f"{facts} || true") == "guided\nzstd\nadmin sudo\n0\n"
        assert desk.sh("beadm doctor").endswith("2 ESPs: no problems\n")


def test_the_wizard_restores_from_a_disc_under_bios(tmp_path):
    backup = backup_of("plain")
    copy(backup / "backup", tmp_path)
    blank(tmp_path / "system1")
    with live(tmp_path, "bios", as_disc=True) as desk:
        desk.expect("What shall it be")
        # The lab's archive has sshd, so the medium can be its own backup server.
        desk.await_system()
        desk.run("zpool import -N backup; echo backupuser:secret | chpasswd; rm /root/.ssh/id_*")
        fingerprint = desk.run("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").split()[1]
        answer(desk, ("", "2"), ("Keyboard", ""), ("Host", "localhost"), ("Port", ""))
        answer(desk, ("User", "backupuser"))
        number = number_of(desk, fingerprint.replace("+", "."))
        answer(desk, ("that is on it", number), ("Key file", ""), ("Password of", "secret"))
        answer(desk, (r"Backup \[1\]", "1"))
        number = number_of(desk, "late")
        answer(desk, ("Number, or a time", number), ("The one to start", ""))
        number = number_of(desk, "system1")
        answer(desk, ("Disks to erase", number), ("Swap", "0"), (r"Shape \[", ""))
        answer(desk, ("Pool name", ""), ("Host name", ""))
        finish(desk)
        desk.run("zpool export backup; sync")
    with reborn(tmp_path, "bios") as desk:
        assert desk.active() == {"second": "NR"}
        assert desk.sh(f"{SURVEY} survey tank late") == (backup / "survey").read_text()


def test_under_secure_boot_it_says_what_to_do(tmp_path):
    with live(tmp_path, "secure", as_disc=True) as desk:
        desk.expect("Secure Boot has refused the zfs module")
        answer(desk, ("This is a shell", "mokutil --import /var/lib/dkms/mok.pub"))
        answer(desk, ("input password", "12345678"), ("again", "12345678"))
        answer(desk, ("# ", "mokutil --list-new"))
        desk.expect("DKMS")
