"""Cut links, killed processes, power cuts and refused logins."""

from tests.system.scene import agent_first, first_of, plain_first, said, sent, sent_bytes

MIB = 1 << 20


def assert_resumed(scene, report, size):
    (entry,) = report["sent"]
    assert entry["resumed_at"] > MIB
    assert entry["bytes"] < size - MIB
    scene.assert_mirrored()
    assert scene.held() == []


def test_a_cut_link_is_retried_and_resumed_in_the_same_run(scene, transport):
    scene.connect(transport, retries=3)
    output = scene.sh(
        """
        fill $S 12M; zfs snapshot $S@1
        lpreserver replicate run $S --bwlimit 2M 2>&1 & run=$!
        await "has_arrived $R 2"; cut_link; wait $run
        """
    )
    assert "Trying again in" in output
    assert "resumed after" in output
    scene.assert_same_files("$S@1", "$R@1")


@first_of("first_copy", True, False)
@plain_first
def test_r7_a_dead_token_is_discarded_and_the_run_goes_on(scene, transport, first_copy):
    scene.connect(transport)
    if not first_copy:
        scene.sh("zfs snapshot $S@0; lpreserver replicate run $S")
    scene.sh("fill $S 20M big; zfs snapshot $S@1")
    scene.interrupt()
    scene.sh(
        """
        zfs release "$(zfs holds -H $S@1 | cut -f2)" $S@1; zfs destroy $S@1
        rm /$S/big; zfs snapshot $S@1
        """
    )
    assert scene.replicate()["discarded_partial"] == [scene.replica]
    scene.assert_mirrored()


@agent_first
def test_r8_retention_spares_the_snapshot_in_flight_and_the_base(scene, transport):
    scene.configure(schedule=[scene.schedule(keep=1)], target=[scene.route(transport)])
    scene.sh(
        """
        zfs snapshot $S@auto-2020-01-01-00-00-00; lpreserver replicate run $S
        fill $S 20M; for day in 2 3; do zfs snapshot $S@auto-2020-01-0$day-00-00-00; done
        """
    )
    scene.interrupt()
    assert scene.held() == ["@auto-2020-01-02-00-00-00"]
    assert scene.json("lpreserver mksnap $S")["pruned"] == [
        f"{scene.source}@auto-2020-01-03-00-00-00"
    ]
    assert_resumed(scene, scene.replicate(), 20 * MIB)


@first_of("kill", "kill -9 $run", "pkill -9 --uid backupuser")
def test_r13_a_killed_run_leaves_nothing_behind_and_is_resumed(scene, transport, kill):
    scene.connect(transport)
    scene.sh("zfs set compression=off $S; fill $S 20M; zfs snapshot $S@1; zfs snapshot $S@2")
    scene.interrupt(kill)
    assert "@1" in scene.held()
    assert_resumed(scene, scene.replicate(), 20 * MIB)
    scene.assert_same_files("$S@2", "$R@2")


def test_r22_a_second_run_says_so_and_leaves_while_snapshots_go_on(scene):
    scene.configure(schedule=[scene.schedule(keep=5)], target=[scene.route("local")])
    scene.sh("fill $S 40M; zfs snapshot $S@1")
    scene.interrupt(
        """
        ! lpreserver replicate run $S 2> /tmp/second
        lpreserver mksnap $S
        kill -9 $run
        """
    )
    assert "already running" in scene.sh("cat /tmp/second")
    assert len(scene.labels(scene.source)) == 2
    scene.replicate()
    scene.assert_mirrored()

    job_lock = f"/run/lifeboat/job-{scene.source.replace('/', '+')}.lock"
    assert "already running" in scene.fails(f"flock {job_lock} lpreserver mksnap $S")
    assert len(scene.labels(scene.source)) == 2


def test_r23_many_datasets_stay_within_the_default_limits_of_sshd(scene, transport):
    scene.connect(transport)
    cursor = scene.sh("journalctl -n0 --show-cursor -q").split()[-1]
    scene.sh(
        """
        for n in $(seq 12); do (zfs create $S/$n; fill $S/$n 1200K) & done; wait
        zfs snapshot -r $S@1
        """
    )
    assert len(sent(scene.replicate())) == 13
    scene.assert_mirrored()
    # With a unit, Debian 12's --after-cursor skips that unit's first line.
    journal = scene.sh(f"journalctl --sync; journalctl --cursor='{cursor}' -u ssh")
    assert "Accepted publickey for backupuser" in journal
    assert "MaxStartups" not in journal
    assert "no more sessions" not in journal


def test_r23_a_refused_login_is_retried(scene):
    scene.connect("plain", port=2222, retries=5)
    output = scene.sh(
        """
        zfs snapshot $S@1
        lpreserver replicate run $S > /tmp/refused 2>&1 & run=$!
        await "grep -q 'Trying again' /tmp/refused"
        /usr/sbin/sshd -D -p 2222 -o PidFile=none & sshd=$!
        trap 'kill $sshd' EXIT
        wait $run; cat /tmp/refused
        """
    )
    assert "cannot be reached" in output
    scene.assert_mirrored()


@plain_first
def test_r19_a_full_target_stops_one_dataset_and_resumes_later(scene, transport):
    scene.connect(transport)
    scene.sh(
        """
        zfs create $S/a; zfs create $S/b; zfs snapshot -r $S@1; lpreserver replicate run $S
        zfs set quota=3M $R/a; fill $S/a 12M; zfs snapshot -r $S@2
        """
    )
    report = scene.replicate(ok=False)
    assert sent(report).keys() == {scene.source.rpartition("/")[2], "b"}
    assert f"{scene.source}/a was not replicated" in said(report["failures"])
    assert "raise the quota" in said(report["failures"])
    assert f"backupsys - 2 - 1\n  The last run to backupsys:{scene.replica} failed" in scene.sh(
        "lpreserver status"
    )
    assert scene.get("backup:lpreserver", "$S@1") == "LATEST"

    scene.sh("zfs set quota=none $R/a")
    assert sent_bytes(scene.replicate()) < 12 * MIB
    scene.assert_mirrored()


def test_one_dead_target_does_not_stop_the_others(scene):
    dead = scene.route("plain", name="dead", port=1)
    scene.configure(target=[dead, scene.route("local")])
    assert "cannot be reached" in scene.fails("zfs snapshot $S@1; lpreserver replicate run $S")
    scene.assert_mirrored()
