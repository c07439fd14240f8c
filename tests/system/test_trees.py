"""Trees that change: clones, promotions, renames, new and destroyed datasets."""

import pytest

from tests.system.scene import agent_first, plain_first, said, sent, sent_bytes

SMALL = 1 << 20


@agent_first
def test_r24_clones_follow_their_origin_and_stay_clones(scene, transport):
    scene.connect(transport)
    scene.sh(
        """
        zfs create $S/z; fill $S/z 4M; zfs snapshot $S@0 $S/z@1
        zfs clone $S/z@1 $S/a; fill $S/a 1K; zfs snapshot $S/a@2
        zfs set quota=1M $B
        """
    )
    origin, clone = scene.replicate(ok=False)["failures"]
    assert origin["what"].startswith(f"{scene.source}/z ")
    assert clone["what"] == f"{scene.source}/a was put off."

    scene.sh("zfs set quota=none $B")
    assert sent_bytes(scene.replicate()) < 5 << 20
    assert scene.get("origin", "$R/a") == f"{scene.replica}/z@1"
    scene.assert_same_files("$S/a@2", "$R/a@2")


@plain_first
def test_a_clone_below_a_dataset_with_large_blocks_stays_a_clone(scene, transport):
    scene.connect(transport, "full")
    scene.sh(
        """
        zfs create -o recordsize=128K $S/a; fill $S/a 1K
        zfs set recordsize=1M $S; fill $S 1M; zfs snapshot -r $S@1
        zfs clone -o recordsize=128K $S/a@1 $S/b; zfs snapshot $S/b@2
        """
    )
    scene.replicate()
    assert scene.get("origin", "$R/b") == f"{scene.replica}/a@1"


@pytest.mark.parametrize(("transport", "rights"), [("plain", "minimal"), ("agent", "full")])
def test_renames_and_promotions_are_followed_without_sending_again(scene, transport, rights):
    scene.connect(transport, rights)
    scene.sh(
        """
        zfs create -p $S/a/child; zfs create $S/old; fill $S/a 2M; fill $S/old 2M
        zfs snapshot -r $S@1; zfs clone $S/old@1 $S/new; zfs snapshot $S/new@cloned
        """
    )
    scene.replicate()
    scene.sh(
        """
        zfs create $S/group; zfs rename $S/a $S/group/b; zfs create $S/a
        zfs promote $S/new; fill $S/old 1K; zfs snapshot -r $S@2
        """
    )
    assert sent_bytes(scene.replicate()) < SMALL
    scene.assert_same_files("$S/old@2", "$R/old@2")
    scene.sh("zfs snapshot -r $S@3")
    assert sent_bytes(scene.replicate()) < SMALL

    source, replica = scene.snapshots(scene.source), scene.snapshots(scene.replica)
    if rights == "full":
        assert replica == source
    else:
        assert sorted(replica.values()) == sorted(source.values())
        assert replica["/a@3"] == source["/group/b@3"]
        assert scene.get("lpreserver:name", "$R/a") == f"{scene.source}/group/b"
    assert (len(scene.bookmarks()), scene.held()) == (len(scene.datasets(scene.source)), [])


def test_a_promotion_outside_the_tree_keeps_the_chain(scene):
    scene.connect("local")
    scene.sh(
        """
        fill $S 2M; zfs snapshot $S@1; lpreserver replicate run $S
        zfs clone $S@1 $S-outside; zfs promote $S-outside; zfs snapshot $S@2
        """
    )
    assert sent_bytes(scene.replicate()) < SMALL
    assert scene.labels(scene.replica) == ["1", "2"]


@agent_first
def test_a_destroyed_dataset_is_kept_and_reported_once(scene, transport):
    scene.connect(transport)
    scene.sh(
        """
        zfs create -p $S/gone/child; zfs create $S/excluded; zfs snapshot -r $S@1
        lpreserver replicate run $S
        zfs destroy -r $S/gone; zfs create $R/theirs
        lpreserver replicate exclude $S excluded
        """
    )
    assert f"{scene.replica}/gone " in said(scene.replicate()["warnings"])
    assert scene.replicate()["warnings"] == []
    assert "/gone/child@1" in scene.snapshots(scene.replica)

    scene.sh("lpreserver replicate pruneremote $S --orphans --yes")
    assert scene.datasets(scene.replica) == ["", "/excluded", "/theirs"]


def test_a_name_too_long_for_the_target_fails_alone(scene):
    scene.connect("local")
    long = "x" * (253 - len(scene.source) - 1)
    scene.sh(f"zfs create $S/{long}; zfs create $S/short; zfs snapshot -r $S@1")
    report = scene.replicate(ok=False)
    assert "ZFS allows 255" in said(report["failures"])
    assert "short" in sent(report)


def test_a_dry_run_changes_nothing_and_foretells_the_run(scene):
    scene.connect("local", keep=2)
    scene.sh(
        """
        zfs create $S/a; zfs snapshot -r $S@auto-2020-01-01-00-00-00; lpreserver replicate run $S
        zfs rename $S/a $S/b; zfs create $S/new
        for day in 2 3; do zfs snapshot -r $S@auto-2020-01-0$day-00-00-00; done
        """
    )
    everything = "zfs get -Hrp -s local,none guid,userrefs,lpreserver:recorded $S $B"
    before = scene.sh(everything)
    planned = scene.replicate("--dry-run")
    assert scene.sh(everything) == before
    done = scene.replicate()
    assert sent(planned) == sent(done)
    assert len(done["pruned"]) == 2
    assert (planned["pruned"], planned["renamed"]) == (done["pruned"], done["renamed"])


@pytest.mark.full
def test_an_orphan_that_was_replaced_by_its_clone_can_be_removed(scene):
    scene.connect("local")
    scene.sh(
        """
        zfs create $S/old; fill $S/old 2M; zfs snapshot -r $S@1; zfs snapshot $S/old@2
        lpreserver replicate run $S
        zfs clone $S/old@1 $S/new; zfs promote $S/new; zfs destroy -r $S/old; zfs snapshot -r $S@3
        """
    )
    assert sent_bytes(scene.replicate()) < SMALL
    assert scene.labels(f"{scene.replica}/old") == ["1", "2"]
    scene.sh("lpreserver replicate pruneremote $S --orphans --yes")
    scene.assert_mirrored()


def test_a_pool_imported_read_only_can_be_rescued(scene):
    scene.configure(target=[scene.route("local", dataset="dying")])
    scene.sh(
        """
        truncate -s 80M /tmp/dying; zpool create dying /tmp/dying; zfs snapshot dying@1
        zpool export dying; zpool import -o readonly=on -d /tmp/dying dying
        lpreserver replicate run dying; zpool export dying
        """
    )
    assert scene.labels(scene.replica) == ["1"]
