"""What travels, and how: volumes, large blocks, encryption, compression, odd names."""

import pytest

from tests.system.scene import agent_first, first_of, plain_first, said, sent, sent_bytes

ENCRYPT = """
echo 'a passphrase' > /root/passphrase
encrypted() {
    zfs create -o encryption=on -o keyformat=passphrase -o keylocation=file:///root/passphrase \\
        -o pbkdf2iters=100000 "$@"
}
"""


def test_r6_r20_all_snapshots_arrive_in_their_true_order_whatever_their_names(scene, transport):
    scene.connect(transport, keep=1)
    scene.sh(
        """
        zfs create "$S/my  files"; fill "$S/my  files" 1K
        for label in auto-2030-01-01-00-00-00 'z z' auto-2020-01-01-00-00-00 -a; do
            zfs snapshot -r "$S@$label"
        done
        """
    )
    report = scene.replicate()
    order = ["auto-2030-01-01-00-00-00", "z z", "auto-2020-01-01-00-00-00", "-a"]
    assert sent(report)["my  files"] == order
    assert scene.labels(f"{scene.replica}/my  files") == order[1:]
    assert scene.labels(scene.source) == order


@plain_first
def test_r9_a_bookmark_serves_as_base_before_an_older_common_snapshot(scene, transport):
    scene.connect(transport)
    scene.sh("for n in 1 2; do fill $S 1K; zfs snapshot $S@$n; done")
    scene.replicate()
    scene.sh("zfs destroy $S@2; fill $S 1K; zfs snapshot $S@3")
    scene.replicate()
    assert scene.labels(scene.replica) == ["1", "2", "3"]
    assert (len(scene.bookmarks()), scene.held()) == (1, [])


@first_of("transport", "plain", "agent", "local")
def test_r15_volumes_arrive_and_stay_closed(scene, transport):
    scene.connect(transport, "full")
    scene.sh(
        """
        zfs set mountpoint=/$B $B
        zfs create -V 4M $S/disk; await "[ -e /dev/zvol/$S/disk ]"
        head -c 2M /dev/urandom | dd of=/dev/zvol/$S/disk bs=1M conv=fsync status=none
        zfs snapshot -r $S@1
        """
    )
    scene.replicate()
    scene.sh("zfs mount -a; udevadm settle; test ! -e /dev/zvol/$R/disk")
    assert scene.get("volmode", "$R/disk") == "none"
    assert scene.get("mounted,mountpoint,readonly", "$R").split() == ["no", "none", "on"]
    scene.sh(
        """
        zfs set volmode=dev $R/disk; await "[ -e /dev/zvol/$R/disk ]"
        cmp /dev/zvol/$S/disk /dev/zvol/$R/disk
        """
    )


@plain_first
def test_r16_an_adopted_replica_keeps_its_choice_of_large_blocks(scene, transport):
    scene.connect(transport)
    scene.sh(
        """
        zfs set recordsize=1M $S
        for name in with without new; do zfs create $S/$name; fill $S/$name 2M f; done
        zfs snapshot -r $S@1
        zfs send $S@1 | zfs receive $R
        zfs send -L $S/with@1 | zfs receive $R/with
        zfs send $S/without@1 | zfs receive $R/without
        for name in with without new; do head -c 1M /dev/urandom >> /$S/$name/f; done
        zfs snapshot -r $S@2
        """
    )
    assert sent(scene.replicate())["without"] == ["2"]
    for name, block_size in {"with": 1 << 20, "without": 128 << 10, "new": 1 << 20}.items():
        scene.assert_same_files(f"$S/{name}@2", f"$R/{name}@2")
        stat = f"mount -t zfs $R/{name}@2 /mnt; stat -c %o /mnt/f; umount /mnt"
        assert int(scene.sh(stat)) == block_size


@agent_first
def test_r17_encrypted_data_only_travels_raw(scene, transport):
    scene.connect(transport)
    scene.sh(
        f"""{ENCRYPT}
        encrypted $S/secret; fill $S/secret 2M; zfs snapshot -r $S@1
        zfs create -o encryption=off $S/secret/public; zfs snapshot $S/secret/public@1
        """
    )
    scene.replicate()
    assert scene.get("keystatus", "$R/secret") == "unavailable"
    assert scene.get("encryption", "$R/secret/public") == "off"
    scene.sh("zfs load-key -L file:///root/passphrase $R/secret")
    scene.assert_same_files("$S/secret@1", "$R/secret@1")

    scene.sh(
        """
        fill $S/secret 1K; zfs snapshot $S/secret@2
        zfs send -i @1 $S/secret@2 | zfs receive -u $R/secret
        fill $S/secret 1K; zfs snapshot $S/secret@3
        """
    )
    failure = said(scene.replicate(ok=False)["failures"])
    assert "not raw" in failure
    assert f"zfs rollback -r {scene.replica}/secret@" in failure
    assert scene.labels(f"{scene.replica}/secret") == ["1", "2"]
    scene.sh("zfs rollback -r $R/secret@1")
    scene.replicate()
    scene.assert_mirrored()


@agent_first
def test_r18_placeholders_inherit_the_encryption_of_the_target(scene, transport):
    scene.sh(f"{ENCRYPT}\nzfs destroy $B; encrypted $B")
    scene.connect(transport)
    scene.sh("zfs create -p $S/b/c; fill $S/b/c 1K; zfs snapshot $S@1 $S/b/c@1")
    assert scene.replicate()["placeholders"] == [f"{scene.replica}/b"]
    assert scene.get("encryptionroot", "$R/b/c") == scene.box

    scene.sh("zfs unload-key $B; zfs create $S/d; zfs snapshot $S/d@1")
    assert "zfs load-key" in said(scene.replicate(ok=False)["failures"])


@pytest.mark.full
@pytest.mark.parametrize(("rights", "lands"), [("full", "/a/b/c"), ("minimal", "/a/b_c")])
def test_r18_raw_replicas_need_no_key_for_a_missing_parent(scene, rights, lands):
    scene.connect("plain", rights)
    scene.sh(f"{ENCRYPT}\nencrypted $S/a; zfs create -p $S/a/b/c; zfs snapshot $S/a@1 $S/a/b/c@1")
    scene.replicate()
    assert scene.get("keystatus", f"$R{lands}") == "unavailable"
    scene.sh("zfs snapshot -r $S@2")
    scene.replicate()
    assert set(scene.snapshots(scene.replica).values()) == set(
        scene.snapshots(scene.source).values()
    )


def test_an_uncompressed_stream_is_compressed_on_the_wire(scene, transport):
    scene.connect(transport)
    counter = "cat /sys/class/net/lo/statistics/tx_bytes"
    before = scene.sh(
        f"zfs set compression=off $S; head -c 16M <(yes) > /$S/f; zfs snapshot $S@1; {counter}"
    )
    assert sent_bytes(scene.replicate()) > 16 << 20
    assert int(scene.sh(counter)) - int(before) < 2 << 20
    scene.assert_same_files("$S@1", "$R@1")


def test_a_terminal_shows_rate_and_time_left(scene):
    scene.connect("local", bwlimit="2M")
    shown = scene.sh(
        """
        fill $S 4M; zfs snapshot $S@1
        script -qec "stty cols 100 rows 24; lpreserver replicate run $S" /dev/null
        """
    )
    assert "MB/s" in shown
    assert "<00:0" in shown


@pytest.mark.full
@pytest.mark.parametrize("compression", ["lz4", "off"])
def test_memory_does_not_grow_with_the_stream(scene, transport, compression):
    scene.connect(transport)
    peaks = scene.sh(
        f"""
        zfs set compression={compression} $S; fill $S 8M seed
        for n in $(seq 64); do cat /$S/seed; done > /$S/big; zfs snapshot $S@1
        /usr/bin/time -f %M -o /tmp/peak lpreserver replicate run $S > /dev/null & run=$!
        while kill -0 $run 2> /dev/null; do ps -o rss= -u backupuser || true; sleep 1; done
        wait $run; cat /tmp/peak
        """
    )
    assert max(map(int, peaks.split())) < 100 << 10
    scene.assert_mirrored()


@pytest.mark.full
def test_a_dataset_restored_as_the_guide_says_carries_on(scene):
    scene.connect("plain", keep="source")
    scene.sh(
        f"""{ENCRYPT}
        encrypted $S/home; zfs create $S/home/me; fill $S/home/me 2M
        for day in 1 2; do zfs snapshot -r $S@auto-2020-01-0$day-00-00-00; done
        lpreserver replicate run $S; zfs destroy -r $S/home
        for name in home home/me; do
            ssh backupuser@backupsys zfs send -w $R/$name@auto-2020-01-02-00-00-00 |
                zfs receive $S/$name
            zfs load-key $S/$name < /root/passphrase
        done
        zfs change-key -i $S/home/me; zfs mount -a; fill $S/home/me 1K; zfs snapshot -r $S@next
        """
    )
    report = scene.replicate()
    assert (sent(report)["me"], report["pruned"]) == (["next"], [])
    scene.sh("zfs load-key $R/home/me < /root/passphrase")
    scene.assert_same_files("$S/home/me@next", "$R/home/me@next")
