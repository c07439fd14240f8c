"""Source and replica disagree: nothing is lost, and `resolve` carries on."""

from tests.system.scene import agent_first, first_of, plain_first, said, sent, sent_bytes


@plain_first
def test_r1_a_snapshot_made_on_the_replica_is_kept(scene, transport):
    scene.connect(transport)
    scene.sh("zfs create $S/changed; zfs snapshot -r $S@1")
    scene.replicate()
    scene.sh(
        """
        zfs set mountpoint=/$R/changed $R/changed; fill $R/changed 1K
        zfs inherit mountpoint $R/changed
        zfs snapshot -r $R@by-hand; fill $S 1K; zfs snapshot -r $S@2
        """
    )
    report = scene.replicate(ok=False)
    assert scene.labels(scene.replica) == ["1", "by-hand", "2"]
    assert scene.labels(f"{scene.replica}/changed") == ["1", "by-hand"]
    assert "@by-hand" in said(report["failures"])


@first_of("rights", "full", "minimal")
def test_r2_a_rollback_stops_the_dataset_until_the_history_is_kept_aside(scene, rights):
    scene.connect("plain", rights)
    scene.sh(
        """
        zfs create $S/child; fill $S 3M
        for n in 3 4 5; do fill $S 1K; zfs snapshot -r $S@$n; done
        """
    )
    scene.replicate()
    before = scene.snapshots(scene.replica)
    scene.sh("zfs rollback -r $S@3; fill $S 1K; zfs snapshot -r $S@6")

    report = scene.replicate(ok=False)
    assert "@4, @5" in said(report["failures"])
    assert "replicate resolve" in said(report["failures"])
    assert sent(report) == {"child": ["6"]}
    assert scene.labels(scene.replica) == ["3", "4", "5"]

    scene.sh("lpreserver replicate resolve $S --keep-aside")
    after = scene.snapshots(scene.replica)
    assert {*before.values(), *scene.snapshots(scene.source).values()} == set(after.values())
    assert int(scene.get("used", scene.box)) < 5 << 20  # The 3 MiB are shared, not sent again.
    if rights == "full":
        assert scene.labels(scene.replica) == ["3", "6"]
        assert scene.labels(f"{scene.replica}/kept-aside") == ["4", "5"]
        assert scene.labels(f"{scene.replica}/child") == ["3", "4", "5", "6"]
    scene.sh("zfs snapshot -r $S@7")
    assert sent_bytes(scene.replicate()) < 1 << 20


@first_of(("transport", "rights"), ("plain", "full"), ("agent", "minimal"))
def test_r3_a_modified_replica_is_rolled_back_only_on_request(scene, transport, rights):
    scene.connect(transport, rights)
    scene.sh("fill $S 1K; zfs snapshot $S@1")
    scene.replicate()
    assert scene.get("mounted", scene.replica) == "no"
    scene.sh(
        """
        zfs set readonly=off mountpoint=/$R $R; zfs mount $R || true; fill $R 1K theirs
        zfs snapshot $S@2; zpool sync backup
        """
    )
    failure = said(scene.replicate(ok=False)["failures"])
    assert "has been modified since @1" in failure
    assert "lpreserver replicate resolve" in failure
    assert "--yes" in scene.fails("lpreserver replicate resolve $S --discard")
    scene.sh("test -e /$R/theirs; zfs unmount $R; lpreserver replicate resolve $S --discard --yes")
    scene.assert_mirrored()


def test_a_diverged_history_is_shown_and_can_be_discarded_with_minimal_rights(scene):
    scene.connect("plain")
    scene.sh("for n in 1 2; do fill $S 1K; zfs snapshot $S@$n; done")
    scene.replicate()
    scene.sh("zfs rollback -r $S@1")
    assert "Take a snapshot first" in scene.fails("lpreserver replicate resolve $S --discard -y")
    scene.sh("fill $S 1K; zfs snapshot $S@3")
    shown = scene.sh("lpreserver replicate resolve $S --discard --yes")
    assert f"On the source, {scene.source} has:\n    @1 (on both)\n    @3\n" in shown
    assert f"\n  {scene.replica}@2\n" in shown
    scene.assert_mirrored()


@agent_first
def test_r4_unrelated_datasets_are_never_overwritten(scene, transport):
    scene.connect(transport, "full")
    scene.sh("zfs create $S/again; zfs snapshot -r $S@1")
    scene.replicate()
    old = scene.snapshots(scene.replica)["/again@1"]
    scene.sh(
        """
        zfs destroy -r $S/again; zfs create $S/again
        zfs create $S/early; zfs create $R/early
        zfs snapshot -r $S@2
        """
    )
    again, early = scene.replicate(ok=False)["failures"]
    assert "destroyed and recreated" in again["why"]
    assert "without any snapshot" in early["why"]
    assert "aside" in again["try_next"]

    scene.sh("lpreserver replicate resolve $S --keep-aside")
    assert scene.snapshots(scene.replica) == scene.snapshots(scene.source) | {"/again-old@1": old}
    scene.sh("lpreserver replicate pruneremote $S --kept-aside --yes")
    assert scene.datasets(scene.replica) == ["", "/again", "/early"]


@plain_first
def test_r5_a_clash_of_names_destroys_neither(scene, transport):
    scene.connect(transport)
    scene.sh("zfs snapshot $S@x")
    scene.replicate()
    old = scene.snapshots(scene.replica)
    scene.sh("zfs destroy $S@x; fill $S 1K; zfs snapshot $S@x")
    (failure,) = scene.replicate(ok=False)["failures"]
    assert "clash" in failure["why"]
    assert scene.snapshots(scene.replica) == old

    scene.sh(failure["try_next"].partition("with: ")[2])
    scene.replicate()
    assert scene.snapshots(scene.replica) == old | scene.snapshots(scene.source)


@first_of("rights", "minimal", "full")
def test_init_keeps_the_old_replica(scene, rights):
    scene.connect("plain", rights)
    scene.sh("zfs snapshot $S@1; lpreserver replicate init $S")
    old = scene.snapshots(scene.replica)
    scene.sh("zfs snapshot $S@2; zfs destroy $S@1")
    assert "--yes" in scene.fails("lpreserver replicate init $S")
    scene.sh("lpreserver replicate init $S --yes")
    replicas = [scene.snapshots(scene.box + name) for name in scene.datasets(scene.box)[1:]]
    assert sorted(replicas, key=list) == [old, scene.snapshots(scene.source)]
