"""Taking, pruning, removing and reverting snapshots."""

import re


def old_snapshots(scene, days, options="-r", dataset="$S"):
    labels = [f"auto-2020-01-{day:02}-00-00-00" for day in days]
    scene.sh("\n".join(f"zfs snapshot {options} {dataset}@{label}" for label in labels))
    return labels


def test_a_tree_is_snapshotted_at_one_instant_without_its_exclusions(scene):
    scene.sh(
        """
        zfs create -p $S/a/below; zfs create $S/ab; zfs create "$S/c d"
        lpreserver cronsnap exclude $S $S/a; lpreserver mksnap $S
        """
    )
    rows = scene.sh("zfs list -Hr -t snapshot -o name,createtxg $S").splitlines()
    assert [row.partition("@")[0].removeprefix(scene.source) for row in rows] == ["", "/ab", "/c d"]
    assert len({row.partition("@")[2] for row in rows}) == 1
    assert scene.sh("lpreserver cronsnap listexclude $S") == f"{scene.source}/a\n"

    scene.sh("lpreserver cronsnap rmexclude $S a")
    assert len(scene.json("lpreserver snapshot create $S all")["datasets"]) == 5
    assert scene.sh("lpreserver set recursive OFF") == "Recursive mode disabled\n"
    assert scene.json("lpreserver mksnap $S")["datasets"] == [scene.source]


def test_snapshots_that_are_asked_for_at_the_same_time_are_all_taken_whole(scene):
    scene.sh(
        """
        zfs create $S/a; zfs create $S/b
        python3 - $S <<'END'
import sys
from zfscore import lzc, threads
def take(label):
    return lzc.snapshot([f"{sys.argv[1]}{child}@{label}" for child in ("", "/a", "/b")], {})
assert not any(threads.in_parallel(take, range(8), 8))
END
        """
    )
    rows = scene.sh("zfs list -Hr -t snapshot -o name,createtxg $S").splitlines()
    assert len(rows) == 24
    assert len({row.partition("@")[2] for row in rows}) == 8


def test_r10_r12_pruning_takes_only_its_own_and_goes_past_holds_and_clones(scene):
    scene.configure(schedule=[scene.schedule(keep=2)])
    foreign = ["manual", "auto-2019-01-01_00-00", "auto-2019-01-01-00-00-00-x"]
    scene.sh("\n".join(f"zfs snapshot $S@{label}" for label in foreign))
    labels = old_snapshots(scene, range(1, 6))
    scene.sh(f"zfs hold theirs $S@{labels[0]}; zfs clone $S@{labels[2]} $S-clone")

    planned = scene.json("lpreserver mksnap $S --dry-run")
    assert scene.labels(scene.source) == [*foreign, *labels]
    done = scene.json("lpreserver mksnap $S")
    assert planned["pruned"] == done["pruned"] == [f"{scene.source}@{labels[n]}" for n in (1, 3)]
    assert sorted(done["kept"]) == [f"{scene.source}@{labels[n]}" for n in (0, 2)]
    assert scene.labels(scene.source) == [*foreign, *labels[::2], done["snapshot"]]
    assert "theirs" in scene.sh(f"zfs holds $S@{labels[0]}")


def test_r11_a_target_that_never_answers_does_not_stop_pruning(scene):
    route = scene.route("plain", port=1, time="sync")
    scene.configure(schedule=[scene.schedule(keep=2, frequency="5min")], target=[route])
    old_snapshots(scene, range(1, 5))
    assert "cannot be reached" in scene.fails("lpreserver run-due")
    assert len(scene.labels(scene.source)) == 2
    assert "cannot be reached" in scene.sh("lpreserver status")


def test_nested_schedules_do_not_prune_each_other(scene):
    scene.configure(schedule=[scene.schedule(keep=1), scene.schedule(keep=3, child="/db")])
    scene.sh("zfs create $S/db")
    old = old_snapshots(scene, (1, 2, 3), dataset="$S/db")
    assert scene.sh("lpreserver run-due") == ""
    (shared,) = scene.labels(scene.source)
    assert scene.labels(f"{scene.source}/db") == [*old[1:], shared]

    scene.sh("for n in 1 2 3 4; do lpreserver mksnap $S; done")
    assert len(scene.labels(scene.source)) == 1
    in_child = scene.labels(f"{scene.source}/db")
    assert (in_child[:3], len(in_child)) == ([*old[1:], shared], 6)
    assert "--yes" in scene.fails("lpreserver cronsnap $S/db stop")

    scene.fails("zfs rename $S/db $S/renamed; lpreserver run-due")
    assert len(scene.json("lpreserver mksnap $S")["pruned"]) == 1
    assert "snapshot job failed" in scene.sh("lpreserver status")


def test_a_backup_server_leaves_its_replicas_alone(scene):
    schedule = scene.schedule(keep=1) | {"dataset": scene.box}
    scene.configure(schedule=[schedule], target=[scene.route("local")])
    scene.sh("zfs create $S/child")
    old_snapshots(scene, (1, 2, 3))
    scene.replicate()
    assert scene.json("lpreserver mksnap $B")["datasets"] == [scene.box]
    scene.assert_mirrored()
    assert "is a replica" in scene.fails("lpreserver cronsnap $R/child start hourly 1")


def test_manual_snapshots_in_both_spellings(scene):
    scene.sh(
        """
        zfs create $S/child
        lpreserver mksnap $S 'my label' 'before $(the) upgrade'; lpreserver snapshot create $S plain
        """
    )
    rows = scene.sh("lpreserver listsnap $S").splitlines()[2:]
    stamped = rf"{scene.source}@my label-\d{{4}}(-\d\d){{5}}\t\tbefore \$\(the\) upgrade"
    assert re.fullmatch(stamped, rows[0])
    assert rows[1:] == [f"{scene.source}@plain\t\t"]
    assert "already exists" in scene.fails("lpreserver snapshot create $S plain")

    assert "--yes" in scene.fails("lpreserver rmsnap $S plain")
    scene.sh("zfs clone $S/child@plain $S/clone")
    assert "is a clone of it" in scene.fails("lpreserver snapshot remove $S plain --yes")
    assert [name for name in scene.snapshots(scene.source) if "plain" in name] == ["/child@plain"]


def test_revert_lists_the_losses_and_never_takes_a_clone(scene):
    scene.sh(
        """
        zfs create $S/child; echo old > /$S/child/f; zfs snapshot -r $S@good
        echo new > /$S/child/f; zfs snapshot -r $S@later; zfs clone $S/child@later $S-be
        """
    )
    assert "is a clone of it" in scene.fails("lpreserver revertsnap $S good --yes")
    scene.sh("zfs destroy $S-be; zfs bookmark $S@later $S#later")
    assert "--yes" in scene.fails("lpreserver revertsnap $S good")
    assert scene.sh("cat /$S/child/f") == "new\n"
    asked = scene.sh('echo y | script -qec "lpreserver snapshot revert $S good" /dev/null')
    assert f"{scene.source}/child@later" in asked
    assert scene.sh("cat /$S/child/f") == "old\n"
    assert list(scene.snapshots(scene.source)) == ["@good", "/child@good"]


def test_schedules_in_every_spelling(scene):
    scene.sh(
        """
        zfs create $S/a; zfs create $S/ab
        lpreserver cronsnap $S/a start daily@22 10
        lpreserver cronsnap start $S/ab auto
        lpreserver cronsnap stop $S/a
        lpreserver snapshot start $S hourly 3
        """
    )
    assert scene.sh("lpreserver listcron").splitlines() == [
        "Datasets scheduled for snapshots:",
        "-" * 33,
        f"{scene.source}/ab - Automatic - total: auto",
        f"{scene.source} - hourly - total: 3",
    ]
    assert "does not exist" in scene.fails("lpreserver cronsnap $S/nope start hourly 1")
    scene.sh("lpreserver cronsnap $S stop; grep -F '*/5 ' /etc/cron.d/lpreserver")
    scene.sh("lpreserver cronsnap $S/ab stop; test ! -e /etc/cron.d/lpreserver")


def test_only_duprune_gives_up_snapshots_for_space(scene):
    scene.sh(
        """
        truncate -s 80M /tmp/small; zpool create small /tmp/small; fill small 8M
        for day in 1 2; do zfs snapshot small@auto-2020-01-0$day-00-00-00; done
        lpreserver cronsnap small start hourly 10; lpreserver set duwarn 5
        """
    )
    assert scene.json("lpreserver mksnap small")["pruned"] == []
    assert "% full" in scene.sh("lpreserver status 2>&1; lpreserver set duprune 5")
    assert scene.json("lpreserver mksnap small")["pruned"] == ["small@auto-2020-01-01-00-00-00"]
    scene.sh("zpool destroy small")
