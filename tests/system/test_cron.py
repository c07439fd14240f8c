"""Real cron, real reboots."""

import pytest


@pytest.mark.usefixtures("clock")
def test_the_two_lines_give_pruned_snapshots_and_a_replica(scene):
    scene.allow("minimal")
    scene.sh(
        """
        fill $S 100K
        timedatectl set-timezone Europe/Berlin
        for day in $(seq -w 10); do zfs snapshot $S@auto-2020-01-$day-21-00-00; done
        lpreserver cronsnap $S start daily@22 10
        lpreserver replicate add backupsys backupuser 22 $S $B sync
        date -s '2030-07-01 21:59:56'
        touch /run/crond.reboot  # Not the line for a boot.
        systemctl start cron
        await "journalctl -t lpreserver | grep -q 'replication of $S .*: ok'"
        """
    )
    labels = scene.labels(scene.source)
    assert len(labels) == 10
    assert labels[0] == "auto-2020-01-02-21-00-00"
    assert labels[-1].startswith("auto-2030-07-01-20-00-")
    scene.assert_mirrored()
    assert f"snapshot {labels[-1]} of {scene.source}" in scene.sh("journalctl -t lpreserver")


@pytest.mark.usefixtures("clock")
def test_r14_after_a_power_cut_jobs_catch_up_once_and_no_replica_is_mounted(scene):
    scene.allow("minimal")
    scene.sh(
        """
        zfs create -o mountpoint=/srv/live $S/system; echo live > /srv/live/file
        zfs create -o mountpoint=/srv/second-pool $B/local
        zfs snapshot -r $S@auto-2020-01-01-22-00-00
        lpreserver replicate add --local $S $B/local manual; lpreserver replicate run $S

        zfs create $S-other; fill $S-other 16M; zfs snapshot $S-other@1
        for way in agent plain; do
            lpreserver replicate add backupsys backupuser 22 $S-other $B 3 \\
                --name $way --transport $way
            lpreserver replicate run $S-other $B/$way --bwlimit 500K > /dev/null 2>&1 &
        done
        lpreserver cronsnap $S start daily@22 10
        systemctl enable cron; sync
        await "has_arrived $B/agent 2 && has_arrived $B/plain 2"
        """
    )
    scene.guest.cut_power()
    scene.sh(
        """
        await "zfs list $B/agent@1 $B/plain@1 > /dev/null 2>&1"
        await "! pgrep -f 'python3 -[P]' > /dev/null"
        lpreserver run-due
        """
    )
    assert len(scene.labels(scene.source)) == 2
    for way in ("agent", "plain"):
        scene.assert_same_files("$S-other@1", f"$B/{way}@1")
    assert scene.sh("journalctl -b -t lpreserver").count("resumed after") == 2
    assert "/lab" not in scene.sh("zfs mount | grep $B")
    assert scene.sh("cat /srv/live/file") == "live\n"
