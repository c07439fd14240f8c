"""A disk that joins the root pool can start the machine alone."""

import pytest

from tests.boot.desk import Desk
from tests.boot.recovery import DISK, blank
from tests.boot.test_disks import connect
from tests.lab.installed import installed

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]
NEW_KERNEL = "cd /; make_files_unique; /etc/kernel/postinst.d/zz-beadm"


def with_blank_disks(desk, *names):
    for name in names:
        blank(desk.folder / name)
    desk.connected += names
    desk.boot()
    desk.install_checkout()


def test_after_an_attach_and_a_kernel_update_each_disk_boots_alone():
    with Desk(installed("plain")) as desk:
        with_blank_disks(desk, "system2")
        assert "cannot be started" in desk.sh(
            """
            zpool create -m none backup /dev/disk/by-id/virtio-scratch1
            lpreserver replicate exclude tank ROOT
            lpreserver replicate add --local tank backup manual 2>&1; zpool destroy backup
            """
        )
        # Cut once it is in the pool, and before it can boot.
        desk.sh(
            f"""
            add_program /usr/local/sbin/mkfs.vfat 'kill -9 $PPID'
            ! lpreserver zpool attach tank {DISK}2 --yes; rm /usr/local/sbin/mkfs.vfat
            """
        )
        assert "finishing up" in desk.sh(f"lpreserver zpool attach tank {DISK}2")
        sizes = [desk.sh(f"lsblk -nbo SIZE,PARTTYPE,FSTYPE {DISK}{n}") for n in (1, 2)]
        assert sizes[0] == sizes[1]
        desk.sh(NEW_KERNEL)
        menu = desk.menu().splitlines()[1]
        for disk in ("system2", "system1"):
            for desk.firmware in ("uefi", "bios"):
                connect(desk, disk)
                assert desk.active() == {"default": "NR"}
                assert menu in desk.sh(f"mount -r {DISK}{disk[-1]}-part2 /mnt; cat /mnt/*/grub.cfg")


def test_an_external_disk_catches_up_and_a_dead_one_is_replaced():
    with Desk(installed("mirror"), "bios") as desk:
        with_blank_disks(desk, "system3")
        desk.sh(f"lpreserver zpool offline tank {DISK}2")
        assert len(desk.sh("swapon --noheadings").splitlines()) == 1
        # Unplugged, as far as the ESP is concerned.
        desk.sh(
            f"""
            uuid=$(lsblk -no PARTUUID {DISK}2-part2); mv /dev/disk/by-partuuid/$uuid /run/link
            {NEW_KERNEL}; beadm create later; mv /run/link /dev/disk/by-partuuid/$uuid
            lpreserver zpool online tank {DISK}2
            """
        )
        assert desk.sh("beadm doctor").endswith("2 ESPs: no problems\n")

        connect(desk, "system2", "system3")
        desk.sh(f"lpreserver zpool replace tank {DISK}3 --yes")
        assert desk.sh("beadm doctor").endswith("2 ESPs: no problems\n")
        assert desk.sh("grep -c swap /etc/fstab") == "2\n"
        desk.sh(f"lpreserver zpool detach tank {DISK}2")
        assert desk.sh("beadm doctor").endswith("1 ESP: no problems\n")
        # The detached disk comes first, and must let the other start.
        connect(desk, "system2", "system3")
        assert desk.active() == {"default": "NR"}
