"""A source and a target that lose power separately."""

import socket

import pytest

from tests.lab.guest import Guest
from tests.system.scene import Scene

pytestmark = pytest.mark.two_machines


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def cabled(number, own_port, other_port):
    ends = f"localaddr=127.0.0.1:{own_port},udp=127.0.0.1:{other_port}"
    return Guest("-nic", f"socket,model=virtio-net-pci,mac=52:54:00:00:00:0{number},{ends}")


@pytest.fixture(scope="module")
def machines():
    ports = free_udp_port(), free_udp_port()
    with cabled(1, *ports) as client, cabled(2, *reversed(ports)) as server:
        for number, guest in enumerate([client, server], 1):
            guest.run(
                f"""
                printf '[Match]\\nName=eth1\\n[Network]\\nAddress=192.0.2.{number}/24\\n' \\
                    > /etc/systemd/network/cable.network
                printf '127.0.0.1 localhost lab\\n192.0.2.2 backupsys\\n' > /etc/hosts
                networkctl reload
                zpool create tank /dev/disk/by-id/virtio-scratch1
                zpool create -m none backup /dev/disk/by-id/virtio-scratch2
                """
            )
        yield client, server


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
