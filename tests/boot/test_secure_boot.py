"""Debian's signed shim and GRUB, under firmware with Microsoft's keys."""

import base64
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.boot.desk import COUNTDOWN, Desk
from tests.boot.test_menu import assert_themed
from tests.boot.test_trials import assert_falls_back
from tests.lab.image import archive_image
from tests.lab.installed import SYSTEMS, installed
from tests.lab.machine import drive

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]


def enrol_own_key(desk, folder):
    """Gives the system that runs the installer a zfs module that Secure Boot accepts."""
    desk.boot()
    key = folder / "mok.der"
    key.write_bytes(base64.b64decode(desk.sh("base64 /var/lib/dkms/mok.pub; sync")))
    desk.power_off()
    desk.firmware = "secure"
    tool = Path(sys.executable).with_name("virt-fw-vars")
    subprocess.run(
        [tool, "--inplace", desk.variables, "--add-mok", str(uuid.uuid4()), key], check=True
    )


def test_b12_installing_enrolling_and_falling_back(tmp_path):
    with Desk(installed("plain")) as desk:
        enrol_own_key(desk, tmp_path)
        with (desk.folder / "system2").open("wb") as blank:
            blank.truncate(24 << 30)
        desk.connected = ["system1", "system2"]
        desk.options = drive("media", archive_image() / "media", "raw,readonly=on")
        desk.boot()
        desk.install_checkout()
        script = (SYSTEMS / "common.sh").read_text() + (SYSTEMS / "plain.sh").read_text()
        printed = desk.sh(script.replace("${DISK}1", "${DISK}2").replace("=tank", "=zroot"))
        password = re.search(r"type the password (\d+)", printed)[1]
        desk.sh(f"sync; ! grep {password} /tmp/.pc-sysinstall/*")

        desk.power_off()
        desk.connected = ["system2"]
        desk.power_on()
        desk.expect("Enroll MOK")
        desk.press("down", "ret", "down", "ret", "down", "ret")
        desk.expect("Password")
        desk.press(*password, "ret")
        desk.expect("Reboot")
        desk.press("ret")
        assert "error" not in desk.expect(f"{COUNTDOWN} 3s")
        assert_themed(desk, tmp_path)
        desk.await_system()
        assert desk.sh("mokutil --sb-state; df --output=source / | sed 1d").split() == [
            *("SecureBoot", "enabled", "zroot/ROOT/default")
        ]
        assert "Lifeboat" in desk.sh(
            "efibootmgr | grep Boot$(efibootmgr | sed -n 's/^BootCurrent: //p')"
        )

        desk.sh("beadm upgrade --name signed -- true")
        desk.reboot()
        desk.sh("beadm destroy -F default; beadm rename signed default")
        # Its kernel no longer matches its signature.
        assert_falls_back(desk, "damaged-kernel")
