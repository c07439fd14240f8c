import os

import pytest

from tests.lab.guest import Guest
from tests.system.conftest import prepare, scene  # noqa: F401


@pytest.fixture(scope="session")
def guest():
    with Guest(module=os.environ.get("LAB_ZFS", "patched")) as started:
        prepare(started)
        started.run("zpool create -O compression=off slow /dev/disk/by-id/virtio-slow")
        yield started
        assert not started.run("dmesg | grep -E 'VERIFY|PANIC|BUG:|WARNING: CPU' || true")


@pytest.fixture
def rig(guest):
    """The pool `slow` saturates in seconds. The parameters are put back afterwards."""
    names = "zfs_dirty_data_max zfs_wrlog_data_max zfs_delay_scale zfs_delay_unit_bytes"
    before = guest.run(
        f"cd /sys/module/zfs/parameters; for n in {names}; do echo echo $(< $n) \\>$n; done"
    )
    guest.run("echo $((32 << 20)) > /sys/module/zfs/parameters/zfs_dirty_data_max")
    yield guest
    guest.run(f"cd /sys/module/zfs/parameters\n{before}")
