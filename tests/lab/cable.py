"""Two guests with a cable between them. To both, `backupsys` is the second."""

import socket
from contextlib import contextmanager

from tests.lab.guest import Guest


def _free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _guest(number, module, own_port, other_port):
    ends = f"localaddr=127.0.0.1:{own_port},udp=127.0.0.1:{other_port}"
    card = f"socket,model=virtio-net-pci,mac=52:54:00:00:00:0{number},{ends}"
    return Guest("-nic", card, "-smp", "1", module=module)


@contextmanager
def cabled(modules=(None, None)):
    ports = _free_udp_port(), _free_udp_port()
    with _guest(1, modules[0], *ports) as client, _guest(2, modules[1], *reversed(ports)) as server:
        # Guests of different Debian releases have different keys.
        key = client.run("cat /root/.ssh/id_ed25519.pub").strip()
        host_key = server.run("cat /etc/ssh/ssh_host_ed25519_key.pub").strip()
        client.run(f"echo 'backupsys {host_key}' > /root/.ssh/known_hosts")
        server.run(f"echo '{key}' > ~backupuser/.ssh/authorized_keys")
        for number, guest in enumerate([client, server], 1):
            guest.run(
                f"""
                printf '[Match]\\nName=eth1\\n[Network]\\nAddress=192.0.2.{number}/24\\n' \\
                    > /etc/systemd/network/cable.network
                printf '127.0.0.1 localhost lab\\n192.0.2.2 backupsys\\n' > /etc/hosts
                networkctl reload
                zpool create tank /dev/disk/by-id/virtio-scratch1
                zpool create -m none backup /dev/disk/by-id/virtio-scratch2
                systemctl disable --now cron; sync
                """
            )
        yield client, server
