"""The write-throttle patch, and large records, on a ZFS root."""

import pytest

from tests.boot.desk import booted

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_machine")]
MODULE = "zfs-throttle status -d 0.1 | sed -n 's/^Module *//p'"


def test_install_boot_large_records_and_uninstall():
    with booted(firmware="bios") as desk:
        desk.sh("tar -cf /srv/stock.tar -C / var/lib/dkms/zfs")
        assert desk.sh(MODULE) == "stock\n"
        desk.lend_build("patched")
        assert "Reboot to load" in desk.sh("zfs-throttle install")
        assert "not in the loaded module" in desk.sh(MODULE)
        (kept,) = set(desk.listed()) - {"default"}
        desk.sh(
            """
            beadm create -o recordsize=1M large
            edit large 'cp --reflink=never usr/bin/python3.13 usr/lib/*/libc.so.6 .
                mv python3.13 usr/bin; mv libc.so.6 usr/lib/x86_64-linux-gnu'
            beadm activate large
            """
        )
        desk.reboot()
        assert desk.active() == {"large": "NR"}
        assert desk.sh("stat -c %o /usr/bin/python3.13 /lib/*/libc.so.6") == f"{1 << 20}\n" * 2
        assert desk.sh(MODULE) == "patched\n"

        desk.sh("tar -xf /srv/stock.tar -C /; zfs-throttle uninstall")
        assert "switched off" in desk.sh(MODULE)
        assert desk.sh("ls /etc/dkms | grep zfs || true") == ""
        desk.reboot()
        assert desk.sh(MODULE) == "stock\n"
        assert "unit_bytes" not in desk.sh(f"edit {kept} 'modinfo lib/modules/*/updates/*/zfs.ko*'")
