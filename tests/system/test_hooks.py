"""Commands before and after a snapshot."""


def test_hooks_surround_every_snapshot_that_includes_their_dataset(scene):
    scene.sh(
        """
        zfs create $S/db; lpreserver cronsnap $S start daily 5
        lpreserver cronsnap $S/db start daily 5 \\
            --before 'echo quiet > /$LPRESERVER_DATASET/state; sleep 600 & echo $! > /run/holder' \\
            --after 'kill $(cat /run/holder); echo busy > /$LPRESERVER_DATASET/state'
        lpreserver cronsnap $S/db start daily 6
        lpreserver run-due; lpreserver snapshot create $S manual
        """
    )
    states = scene.sh("cat /$S/db/.zfs/snapshot/*/state /$S/db/state").split()
    assert states == ["quiet", "quiet", "busy"]


def test_a_hook_that_hangs_is_killed_and_costs_no_snapshot(scene):
    hooks = {"before": "echo no lock; sleep 987", "after": f"touch /{scene.source}/after"}
    scene.configure(schedule=[scene.schedule(keep=5) | hooks | {"hooktimeout": "2s"}])
    assert 'killed after 2 s. It said: "no lock"' in scene.fails("lpreserver mksnap $S")
    assert len(scene.labels(scene.source)) == 1
    scene.sh("test -e /$S/after; ! pgrep -f 'sleep 98[7]'")
    assert "hook before" in scene.sh("lpreserver status")
