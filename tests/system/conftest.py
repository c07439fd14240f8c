import time
from itertools import count

import pytest

from tests.lab.guest import Guest
from tests.system.scene import Scene

_numbers = count()


def prepare(guest):
    guest.run(
        """
        zpool create tank /dev/disk/by-id/virtio-scratch1
        zpool create -m none backup /dev/disk/by-id/virtio-scratch2
        # Only the tests of cron want jobs to start by themselves.
        systemctl disable --now cron
        sync
        """
    )


@pytest.fixture(scope="session")
def guest():
    with Guest() as started:
        prepare(started)
        yield started


@pytest.fixture
def scene(guest):
    if guest.has_crashed():
        guest.__exit__()
        prepare(guest.__enter__())
    scene = Scene(guest, f"t{next(_numbers)}")
    yield scene
    # Many leftover datasets would slow down every later reboot and listing.
    if not guest.has_crashed():
        guest.attempt(f"zfs destroy -R {scene.source} & zfs destroy -R {scene.box}; wait")


@pytest.fixture(params=["agent", "plain"])
def transport(request):
    """For a test that `make test` runs through both transports."""
    return request.param


@pytest.fixture
def clock(scene):
    """For a test that moves the guest's clock, or starts cron."""
    yield
    scene.sh(f"systemctl disable --now cron; timedatectl set-timezone UTC; date -s @{time.time()}")
    # Entries from the future make journalctl pass over later ones.
    scene.sh("journalctl --rotate; journalctl --quiet --vacuum-size=1")


@pytest.fixture
def daemon(scene):
    """For a test that installs the daemon."""
    yield
    print(scene.sh("journalctl -n 60 -t lpreserver -t python3; lpreserver daemon --uninstall"))
