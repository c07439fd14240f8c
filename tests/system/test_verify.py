"""`verify`, on replicas that are sound and on some that only look so."""

import json

import pytest

from tests.system.scene import plain_first, said


def verdict(scene):
    (found,) = json.loads(scene.sh("! lpreserver verify --json"))
    return found


@plain_first
def test_a_sound_replica_passes_and_each_loss_is_found(scene, transport):
    scene.sh(
        """
        echo open sesame > /run/key
        zfs create -o encryption=on -o keyformat=passphrase -o keylocation=file:///run/key \\
            -o pbkdf2iters=100000 $S/secret
        zfs create -V 2M $S/disk; udevadm settle; echo sector > /dev/zvol/$S/disk
        fill $S 1M; fill $S/secret 1M; ln -s nowhere /$S/link; mkfifo /$S/pipe
        for n in 1 2 3; do zfs snapshot -r $S@auto-2020-01-0$n-00-00-00; done
        zfs snapshot -r $S@mine
        """
    )
    scene.connect(transport, keep=2)
    assert "holds no snapshot" in scene.fails("lpreserver verify")
    scene.replicate()
    (sound,) = scene.json("zfs snapshot $S@new; lpreserver verify --deep --drill")
    counts = [sound[key] for key in ("snapshots", "unsent", "read_back", "compared_bytes")]
    assert (counts, sound["warnings"]) == ([9, 1, 9, 4 << 20], [])
    assert "scratch" not in scene.sh("zfs list -r tank")

    scene.sh(
        "zfs destroy $R/disk@auto-2020-01-02-00-00-00; zfs set lpreserver:record:0=AAAA $R@mine"
    )
    failures = said(verdict(scene)["failures"])
    assert f"{scene.source}/disk lacks @auto-2020-01-02-00-00-00" in failures
    assert "record" in failures


def test_a_drill_follows_clones_and_renames(scene):
    scene.connect("agent", "full")
    scene.sh(
        """
        zfs create $S/a; fill $S/a 1M; zfs snapshot -r $S@1; lpreserver replicate run
        zfs snapshot $S/a@origin; zfs clone $S/a@origin $S/b; zfs rename $S/a $S/c
        zfs snapshot -r $S@2; lpreserver replicate run; zfs rename $S/b $S/d
        """
    )
    (found,) = scene.json("lpreserver verify --drill")
    assert (found["datasets"], found["compared_bytes"], found["warnings"]) == (3, 2 << 20, [])


@pytest.mark.usefixtures("clock")
def test_a_scheduled_deep_verification_finds_a_rotten_block(scene):
    scene.sh(
        """
        rm -f /run/rotting; truncate -s 100M /run/rotting; zpool create -m none old /run/rotting
        zfs set compression=off old $S
        { echo precious; head -c 9000 /dev/urandom; } > /$S/file; zfs snapshot $S@1
        lpreserver replicate add --local $S old manual; lpreserver replicate run
        lpreserver verify --deep --schedule weekly; lpreserver run-due
        zpool export old; spoil /run/rotting precious; zpool import -d /run/rotting old
        lpreserver verify; lpreserver run-due
        """
    )
    try:
        assert "old/lab@1 cannot be read" in scene.fails("date -s '8 days'; lpreserver run-due")
        assert "failed its verification" in scene.sh("lpreserver verify; lpreserver status")
        assert "FAILED" in scene.fails("lpreserver verify --drill >&2")
    finally:
        scene.sh("zpool destroy old")
