"""Replication, verification and restore between releases of OpenZFS."""

import pytest

from tests.lab.cable import cabled
from tests.system.scene import Scene

pytestmark = [pytest.mark.two_machines, pytest.mark.full]
WAYS = ("agent", "plain", "append-only")


@pytest.mark.parametrize(
    "modules", [("2.1", "2.4"), ("2.4", "2.1"), ("stock", "2.1")], ids="-".join
)
def test_every_transport_between_two_versions(modules):
    with cabled(modules) as machines:
        for way in WAYS:
            client, server = (Scene(guest, way) for guest in machines)
            client.sh(
                """
                echo open sesame > /run/key
                zfs create -o encryption=on -o keyformat=passphrase \\
                    -o keylocation=file:///run/key -o pbkdf2iters=100000 -o recordsize=1M $S/secret
                fill $S 8M; fill $S/secret 2M; zfs snapshot -r $S@1
                """
            )
            if way == "append-only":
                key = client.sh("lpreserver replicate key")
                server.sh(f"echo '{key}' | lpreserver client add $B --key -")
            client.configure(target=[server.route(way.replace("append-only", "auto"))])
            client.sh("lpreserver replicate run --bwlimit 500K &> /dev/null & echo $! > /run/pid")
            server.sh("await 'has_arrived $R 2'")
            client.sh("kill -KILL $(cat /run/pid)")
            server.sh("await target_is_idle")
            assert any(sent["resumed_at"] for sent in client.replicate()["sent"])
            client.sh("fill $S/secret 1M; zfs clone $S@1 $S/clone; zfs snapshot -r $S@2")
            client.replicate()
            assert server.snapshots(server.replica) == client.snapshots(client.source)
            (verdict,) = client.json("lpreserver verify --deep --drill")
            assert (verdict["compared_bytes"], verdict["warnings"]) == (19 << 20, [])
