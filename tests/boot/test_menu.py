"""The boot menu at the keyboard, and boots in circumstances that have broken other tools."""

import pytest

from tests.boot.desk import COUNTDOWN, Desk
from tests.lab.installed import installed

pytestmark = pytest.mark.full
both_firmwares = pytest.mark.parametrize("firmware", ["uefi", "bios"])


@both_firmwares
def test_b4_b8_b9_an_environment_chosen_with_the_arrow_keys(desk):
    desk.sh(
        """
        zfs create tank/ROOT/default/opt; echo older > /opt/whose
        beadm create older; beadm create newer
        edit older "edit_initrd 'printf abcd > etc/hostid'; printf abcd > etc/hostid"
        echo default > /opt/whose
        # Made by hand since beadm last ran, so it would mount itself.
        zfs create -u tank/ROOT/default/media
        """
    )
    desk.choose("down", "down", "down", "up", "ret")
    desk.await_system()
    assert desk.active() == {"default": "R", "older": "N"}
    mounted = desk.sh("cat /opt/whose; findmnt -nl -t zfs -o source | grep ROOT").split()
    assert mounted == ["older", "tank/ROOT/older", "tank/ROOT/older/opt"]
    desk.sh("beadm destroy -F newer")
    assert desk.offered() == ["default", "older"]
    desk.sh("beadm upgrade --name next -- true")
    assert desk.active() == {"older": "NR", "next": "T"}


@both_firmwares
def test_b1_b10_b14_an_activated_environment_boots(desk):
    desk.sh(
        """
        zfs set compression=zstd recordsize=1M tank; zpool upgrade tank
        beadm create next; edit next make_files_unique; zfs snapshot -r tank@all
        beadm activate next; beadm rename next renamed
        zpool create -f -t twin -R /run/twin tank /dev/disk/by-id/virtio-scratch1
        zfs create -p -u -o mountpoint=/ twin/ROOT/renamed; zpool export twin
        """
    )
    twin = "head -c 16M /dev/disk/by-id/virtio-scratch1-part1 | sha256sum"
    before = desk.sh(twin)
    desk.reboot()
    assert desk.active() == {"renamed": "NR"}
    assert desk.sh(twin) == before
    desk.sh("wipefs -af /dev/disk/by-id/virtio-scratch1{-part1,}; zfs destroy -r tank@all")

    # GRUB itself falls back when it cannot load the default.
    desk.sh(f"on_esp 'rm {desk.esp_name('renamed', 'initrd')}'")
    desk.reboot()
    assert desk.active() == {"default": "N", "renamed": "R"}
    desk.sh("beadm doctor; zfs set compression=lz4 recordsize=128K tank")


def test_the_rescue_entry_gives_a_shell(desk):
    desk.choose("down", "ret", "ret")
    desk.expect("Give root password|Enter root password")
    desk.type("lab\n")
    desk.expect("# ")
    desk.type("echo $((6 * 7))-in-rescue; systemctl reboot\n")
    desk.expect("42-in-rescue")
    desk.await_system()


@both_firmwares
def test_a_4k_screen_gets_a_legible_mode(own_machine, firmware, tmp_path):
    with Desk(installed("plain"), firmware, (3840, 2160)) as desk:
        desk.power_on()
        assert "error" not in desk.expect(f"{COUNTDOWN} 3s")
        assert_themed(desk, tmp_path)


def test_the_theme_fits_800x600(desk, tmp_path):
    desk.sh("echo GRUB_GFXMODE=800x600 > /etc/default/grub.d/small.cfg; update-grub")
    desk.restart()
    desk.expect(f"{COUNTDOWN} 3s")
    assert_themed(desk, tmp_path, (800, 600))
    desk.await_system()
    desk.sh("rm /etc/default/grub.d/small.cfg")


def assert_themed(desk, folder, mode=(1280, 720)):
    desk.screenshot(folder / "menu.ppm")
    _, size, _, pixels = (folder / "menu.ppm").read_bytes().split(b"\n", 3)
    assert tuple(map(int, size.split())) == mode
    assert pixels[:3].hex() == "0e2233"
    assert pixels.count(bytes.fromhex("be4210")) > 10000
