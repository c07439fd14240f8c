"""`beadm init` on systems that were installed by other guides."""

import pytest

from tests.boot.desk import COUNTDOWN, Desk
from tests.boot.recovery import PASSPHRASES, blank, reborn, rescue, unlock
from tests.boot.test_disks import both_firmwares
from tests.boot.test_trials import assert_falls_back
from tests.lab.installed import installed
from tests.lab.machine import drive

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]
STATE = "zfs list -H -t all -o name,canmount; cat /etc/fstab; find /boot /etc/kernel -type f | sort"


def start_from_shell(desk, command):
    """New firmware knows nothing of an installed loader, and ends up in its shell."""
    desk.power_on()
    # It would first try for minutes to boot from the network.
    desk.expect("BdsDxe")
    desk.plug_network(False)
    desk.expect("any other key to continue")
    desk.plug_network(True)
    desk.type(" ")
    desk.expect("Shell> ")
    desk.type(f"fs0:{command}\r")


@both_firmwares
def test_a_system_from_the_openzfs_guide(firmware):
    with Desk(installed("debian-guide"), firmware) as desk:
        if firmware == "uefi":
            start_from_shell(desk, r"\EFI\debian\shimx64.efi")
            desk.await_system()
            desk.sh(r"efibootmgr -c -d /dev/vda -p 2 -L debian -l '\EFI\debian\shimx64.efi'")
        else:
            desk.boot()
        desk.install_checkout()
        before = desk.sh(STATE)
        assert "beadm init" in desk.refused("beadm create early")
        assert "Copy /boot into the root dataset" in desk.sh("beadm init --dry-run")
        assert "Add --yes" in desk.refused("beadm init")
        assert desk.sh(STATE) == before

        desk.sh("mkdir /etc/lpreserver; echo kept > /etc/lpreserver/file; beadm init --yes")
        assert desk.sh("findmnt -no source /etc/lpreserver") == "rpool/lpreserver\n"
        desk.reboot()
        assert "beadm.esp=" in desk.sh("cat /proc/cmdline")
        assert desk.sh("df --output=source /boot /etc/lpreserver/file | sed 1d").split() == [
            "rpool/ROOT/debian",
            "rpool/lpreserver",
        ]
        assert desk.sh("beadm doctor; systemctl --failed --quiet").endswith("2 ESPs: no problems\n")
        assert_falls_back(desk, "emergency-mode", default="debian")

        desk.power_off()
        desk.connected = ["system2"]
        desk.boot()
        assert desk.active() == {"debian": "NR"}


def start_like_zfsbootmenu(desk):
    old_loader = r"\EFI\ZBM\VMLINUZ.EFI initrd=\EFI\ZBM\initrd root=zfs:AUTO"
    start_from_shell(desk, f"{old_loader} console=ttyS0 net.ifnames=0 mitigations=off")
    unlock(desk)
    desk.await_system()
    desk.install_checkout()


def test_b13_a_system_made_for_zfsbootmenu():
    with Desk(installed("zfsbootmenu")) as desk:
        start_like_zfsbootmenu(desk)
        before = desk.sh(f"zfs set keylocation=file:///etc/zfs/zroot.key zroot; {STATE}")
        refusal = desk.refused("beadm init --yes")
        assert "the key /etc/zfs/zroot.key in its initrd" in refusal
        assert "zfs set keylocation=prompt zroot" in refusal
        assert desk.sh(STATE) == before

        desk.sh(
            """
            beadm snapshot debian@with-key
            zfs set keylocation=prompt zroot; rm /etc/zfs/zroot.key; update-initramfs -c -k all
            beadm init --yes; beadm create -e debian@with-key leaky
            beadm create next; beadm activate next
            """
        )
        assert "zroot.key in its initrd" in desk.refused("beadm activate leaky")
        desk.restart()
        assert "Other loader: ZBM" in desk.expect(COUNTDOWN)
        unlock(desk)
        desk.await_system()
        assert desk.active() == {"next": "NR"}
        assert "loglevel=4" in desk.sh("cat /proc/cmdline")
        assert len(desk.sh("ls /boot/efi/lifeboat/kernels").split()) == 2
        assert desk.offered() == ["next", "debian"]
        assert desk.sh("efibootmgr | sed -n 's/^BootOrder: //p'")[:4] in desk.sh(
            "efibootmgr | grep Lifeboat"
        )


def test_an_encrypted_top_dataset_is_restored_one_level_down(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    new.mkdir()
    blank(old / "backup")
    with Desk(installed("zfsbootmenu")) as desk:
        desk.options = drive("backup", old / "backup", "raw")
        start_like_zfsbootmenu(desk)
        desk.sh(
            """
            rm /etc/zfs/zroot.key; update-initramfs -c -k all; beadm init --yes
            lpreserver() { python3 -m lpreserver "$@"; }
            zpool create -m none backup /dev/disk/by-id/virtio-backup; echo mine > /home/file
            lpreserver replicate add --local zroot backup manual --name old
            lpreserver snapshot create zroot last; lpreserver replicate run; zpool export backup
            """
        )
    with rescue(old, new, 1) as guest:
        place = ["sshHost=local", "zfsRemoteDataset=backup/old", "zfsProps=.lp-props-old"]
        guest.configure(f"ZFS.eli 0 /\nencpass={PASSPHRASES[0]}", *place)
        guest.restore()
    with reborn(new, "uefi", PASSPHRASES[0]) as desk:
        assert desk.sh("findmnt -no source /; cat /home/file").split() == [
            "tank/encrypted/ROOT/debian",
            "mine",
        ]
        assert desk.sh("zfs list -Hr -o encroot tank/encrypted | sort -u") == "tank/encrypted\n"
        assert desk.sh("beadm doctor; systemctl --failed --quiet").endswith("no problems\n")
        again = "snapshot create tank/encrypted again", "replicate run"
        desk.sh("; ".join(f"python3 -m lpreserver {command}" for command in again))
        assert desk.sh("zfs list -Ht snapshot -o name backup/old/home").split() == [
            "backup/old/home@last",
            "backup/old/home@again",
        ]
