"""Systems on several disks, encrypted, and from Debian's mirror."""

import subprocess

import pytest

from tests.boot.desk import Desk, booted
from tests.boot.recovery import PASSPHRASES, unlock
from tests.boot.test_trials import assert_falls_back
from tests.lab.guest import Guest
from tests.lab.image import archive_image, generic_image
from tests.lab.installed import installed
from tests.lab.machine import drive

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]
both_firmwares = pytest.mark.parametrize("firmware", ["uefi", "bios"])


def connect(desk, *disks):
    desk.attempt("sync")
    desk.power_off()
    desk.connected = list(disks)
    desk.boot()


@both_firmwares
def test_b3_b8_each_disk_of_a_mirror_boots_alone(firmware):
    with booted("mirror", firmware) as desk:
        desk.sh("cd /; make_files_unique; /etc/kernel/postinst.d/zz-beadm")
        connect(desk, "system2")
        connect(desk, "system1", "system2")
        desk.sh(
            "zpool online tank /dev/disk/by-id/virtio-system1-part4; zpool wait -t resilver tank"
        )
        connect(desk, "system1")
        assert "is not connected" in desk.sh("beadm create next 2>&1; beadm activate next")
        desk.sh("beadm rename default old")

        # The stale disk comes first. Its own menu names an environment that is gone.
        connect(desk, "system2", "system1")
        assert desk.active() == {"next": "NR"}
        assert desk.sh("beadm doctor").endswith("2 ESPs: no problems\n")

        desk.sh("dd if=/dev/urandom of=/dev/disk/by-id/virtio-system1-part2 count=64")
        assert "was not updated" in desk.sh("beadm create despite 2>&1")
        assert desk.sh("beadm doctor --fix").endswith("2 ESPs: no problems\n")
        connect(desk, "system1")
        assert desk.active() == {"next": "NR"}


@both_firmwares
def test_an_encrypted_raidz_system(firmware):
    with Desk(installed("encrypted"), firmware) as desk:
        desk.power_on()
        unlock(desk)
        desk.await_system()
        desk.install_checkout()
        assert desk.sh("zfs list -Hr -o encroot tank/encrypted | sort -u") == "tank/encrypted\n"
        desk.sh("beadm upgrade --name next --timeout 90 -- true")
        desk.restart()
        desk.expect("Enter passphrase for")
        # Longer than the trial's timeout and the watchdog's together.
        with pytest.raises(AssertionError):
            desk.expect("GNU GRUB", seconds=160)
        desk.type(f"{PASSPHRASES[0]}\n")
        desk.await_system()
        assert desk.active() == {"next": "NR"}
        assert_keys_took_effect(desk)


def assert_keys_took_effect(desk):
    def output(script):
        return " ".join(desk.sh(script).split())

    assert (
        output("zpool status tank | grep -oE 'raidz1|logs|cache|spares'")
        == "raidz1 logs cache spares"
    )
    assert output("zfs get -Ho value compression /; zfs get -Ho value readonly /opt") == "zstd on"
    assert output("df --output=source /srv /data /usr/src | sed 1d") == (
        "tank1/srv tank1/data tank/encrypted/ROOT/next/usr/src"
    )
    assert output("lsblk -lno TYPE,MOUNTPOINT | grep SWAP | uniq -c") == "4 crypt [SWAP]"
    assert output("hostname; hostname -f; date +%Z -d 2030-01-01") == "vault vault.example.org CET"
    assert output("cat /etc/locale.conf; locale -a | grep de") == "LANG=de_DE.UTF-8 de_DE.utf8"
    assert 'XKBLAYOUT="de"' in output("cat /etc/default/keyboard")
    assert "via 10.0.2.2 dev eth0 proto static" in output("ip route")
    assert "10.0.2.3" in output("resolvectl dns")
    assert output("cat /etc/order") == "first second script in vault last"
    assert (
        output("getent passwd operator1 | cut -d: -f5-")
        == "First Operator:/home/operator1:/usr/bin/tcsh"
    )
    password = """'it'"'"'s a "secret": $HOME'"""
    assert output(f"echo {password} | runuser -u operator1 -- sudo -S id -un") == "root"
    desk.sh("! grep -E 'sesame|secret' /var/log/pc-sysinstall.log")


def test_a_system_built_from_the_mirror_boots_from_a_stripe():
    with Desk(installed("generic", generic_image)) as desk:
        desk.boot()
        assert "cloud" not in desk.sh("uname -r")
        assert desk.sh("beadm doctor").endswith("2 ESPs: no problems\n")
        assert "installed" in desk.sh("dkms status zfs")
        assert_falls_back(desk, "freeze")


def test_kernel_packages_keep_the_menu_current():
    with Desk(installed("plain")) as desk:
        desk.options = drive("media", generic_image() / "media", "raw,readonly=on")
        desk.boot()
        first = desk.sh("uname -r").strip()
        desk.sh("mount /dev/disk/by-id/virtio-media /media; dpkg -i /media/kernel.deb")
        assert desk.listed()["default"]["kernels"] == [first]
        assert "has no zfs module in its initrd" in desk.sh("beadm list")

        desk.sh("tar -xf /media/modules.tar -C /; depmod $(ls /lib/modules | grep -v cloud)")
        desk.sh("beadm doctor --fix")
        (second,) = set(desk.listed()["default"]["kernels"]) - {first}
        assert f"--id 'be-default-{second}'" in desk.menu()
        desk.sh(f"beadm upgrade --name next -- apt-get purge --yes linux-image-{first}")
        desk.reboot()
        assert desk.active() == {"next": "NR"}
        assert desk.sh("uname -r").strip() == second


def test_a_new_system_beside_the_old_one():
    with Desk(installed("plain"), "bios") as desk:
        desk.options = drive("media", archive_image() / "media", "raw,readonly=on")
        desk.boot()
        desk.install_checkout()
        before = desk.sh(
            "useradd -m old; echo kept > /home/file; cat /etc/machine-id /etc/ssh/*.pub"
        )
        printed = desk.sh(
            r"""
            mount /dev/disk/by-id/virtio-media /media
            printf '%s\n' installMode=upgrade zpoolName=tank beName=next rootPass=lab \
                localPath=/media installFile=debian.tar userName=new commitUser > /run/upgrade.cfg
            pc-sysinstall -c /run/upgrade.cfg
            """
        )
        assert printed.endswith("Upgrade finished!\n")
        desk.reboot()
        assert desk.active() == {"next": "NR"}
        assert desk.sh("cat /etc/machine-id /etc/ssh/*.pub /home/file") == f"{before}kept\n"
        assert desk.sh("stat -c %U /home/{old,new}") == "old\nnew\n"


def test_activating_from_rescue_media(tmp_path):
    subprocess.run(["cp", "--sparse=always", installed("plain") / "system1", tmp_path], check=True)
    with Guest(*drive("system1", tmp_path / "system1", "raw")) as rescue:
        rescue.run(
            """
            zpool import -f -N -R /mnt tank
            beadm -r tank/ROOT create rescued; beadm -r tank/ROOT activate rescued
            zpool export tank
            """
        )
    with Desk(tmp_path, "bios") as desk:
        desk.boot()
        assert desk.active() == {"rescued": "NR"}
