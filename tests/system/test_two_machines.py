"""A source and a target that lose power separately."""

import pytest

from tests.lab.cable import cabled
from tests.system.scene import Scene

pytestmark = [pytest.mark.two_machines, pytest.mark.full]


@pytest.fixture(scope="module")
def machines():
    with cabled() as both:
        yield both


def test_a_transfer_resumes_after_either_side_loses_power(machines, transport):
    client, server = (Scene(guest, transport) for guest in machines)
    client.configure(target=[server.route(transport, retries=12)])
    server.sh("sync")
    client.sh(
        """
        fill $S 60M; zfs snapshot $S@1; sync
        lpreserver replicate run $S --bwlimit 1M > /dev/null 2>&1 &
        """
    )
    server.sh("await 'has_arrived $R 5'")
    server.guest.cut_power()
    server.sh("await 'has_arrived $R 20'")
    client.guest.cut_power()

    (resumed,) = client.replicate()["sent"]
    assert resumed["resumed_at"] > 15 << 20
    assert server.sh("checksum $R@1") == client.sh("checksum $S@1")
    assert client.held() == []
    server.sh("await target_is_idle")
