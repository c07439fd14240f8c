"""The daemon under real systemd."""

import pytest

from tests.system.scene import agent_first

pytestmark = pytest.mark.usefixtures("daemon")
LOGINS = "journalctl -u ssh | grep -c 'Accepted publickey for backupuser'"


@agent_first
def test_seconds_over_one_connection_a_reload_and_a_clean_stop(scene, transport):
    route = scene.route(transport, time="sync", retries=2)
    scene.configure(schedule=[scene.schedule(keep=3, frequency="5s")], target=[route])
    scene.sh(
        f"""
        good_runs() {{ logged "replication of $S .*: ok"; }}
        lpreserver daemon --install
        await '(($(good_runs) >= 1))'; logins=$({LOGINS}) runs=$(good_runs)
        await '(($(good_runs) >= runs + 3))'
        [ "$({LOGINS})" = "$logins" ]
        lpreserver run-due | grep -q 'daemon is running'

        cut_link; runs=$(good_runs); await '(($(good_runs) >= runs + 2))'
        [ "$(logged "replication of $S .*: interrupted")" = 0 ]

        cp -p /etc/lpreserver/config.toml /run/good.toml
        # With the old time on the file, only the signal tells of the change.
        echo oops | cat /run/good.toml - > /run/bad.toml; touch -r /run/good.toml /run/bad.toml
        cp -p /run/bad.toml /etc/lpreserver/next; mv /etc/lpreserver/{{next,config.toml}}
        systemctl reload lpreserver; await 'grep -sq earlier /var/lib/lpreserver/settings.json'
        systemctl restart lpreserver; runs=$(good_runs); await '(($(good_runs) > runs))'
        cp /run/good.toml /etc/lpreserver/config.toml
        await '[ ! -e /var/lib/lpreserver/settings.json ]'
        """
    )
    assert "already running" in scene.fails("lpreserver daemon")
    served = scene.sh(
        r"""
        exec 3<> /dev/tcp/127.0.0.1/9956; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3
        ss -Hltn sport = 9956
        """
    )
    assert f'lpreserver_snapshot_timestamp_seconds{{dataset="{scene.source}"}} 1.' in served
    assert served.split()[-2] == "127.0.0.1:9956"
    scene.sh(
        """
        systemctl stop lpreserver; [ "$(systemctl show -P Result lpreserver)" = success ]
        await target_is_idle
        """
    )
    assert "Traceback" not in scene.sh("journalctl -u lpreserver")
    scene.replicate()
    assert scene.held() == []
    assert scene.snapshots(scene.source).items() <= scene.snapshots(scene.replica).items()


@agent_first
@pytest.mark.usefixtures("clock")
def test_a_transfer_stops_with_its_window_and_resumes_in_the_next(scene, transport):
    scene.connect(transport, time="19", window="19:00-06:00", bwlimit="1M")
    scene.sh(
        """
        fill $S 20M; zfs snapshot $S@1; date -s '2030-07-01 18:00' > /dev/null
        lpreserver daemon --install; sleep 3; if zfs list $R; then false; fi
        date -s '2030-07-01 19:00' > /dev/null
        await "lpreserver status | grep 'Running: .*MiB of about 20.*iB/s'"
        date -s '2030-07-02 06:00' > /dev/null
        await "lpreserver status | grep 'resumes in the window 19:00-06:00'"
        await target_is_idle
        """
    )
    assert scene.get("receive_resume_token", scene.replica) != "-"
    assert "failed" not in scene.sh("lpreserver status")
    scene.sh(
        """
        date -s '2030-07-02 19:00'
        await '(($(logged "$S was resumed after") == 1))'
        """
    )
    scene.assert_same_files("$S@1", "$R@1")


@agent_first
def test_a_target_that_hangs_times_out_and_delays_no_other(scene, transport):
    scene.sh("fill $S 12M; zfs snapshot $S@1; zfs create $B/other")
    stuck = scene.route(transport, time="hour", bwlimit="1M", timeout="20s")
    other = scene.route("local", time="5s", remote=f"{scene.box}/other")
    scene.configure(target=[stuck, other])
    scene.sh(
        """
        lpreserver daemon --install
        await "has_arrived $R 1"
        # sshd goes on answering for them.
        frozen=$(pgrep --uid backupuser --exact 'lpreserver|zfs'); kill -STOP $frozen
        zfs snapshot $S@2; await "zfs list $B/other/lab@2 &> /dev/null"
        await "lpreserver status | grep -q 'Nothing has moved for 20s'"
        kill -KILL $frozen
        await "zfs list $R@2 &> /dev/null"
        """
    )
    scene.assert_same_files("$S@2", "$R@2")


def test_a_disk_gets_its_backup_when_it_is_plugged_in_and_a_stranger_does_not(scene):
    scene.sh(
        """
        DISK=/dev/disk/by-id/virtio-scratch
        fill $S 1M; zfs snapshot $S@1
        zpool create -m none usb ${DISK}3; zfs create usb/backups
        lpreserver replicate add --local $S usb/backups plug
        zpool export usb; plug scratch3 unbind
        zpool create -m none usb ${DISK}4; zfs create usb/backups; zpool export usb
        plug scratch4 unbind; plug scratch4 bind
        lpreserver daemon --install; sleep 4
        [ "$(logged "replication of $S ")" = 0 ]
        plug scratch3 bind
        await '(($(logged "replication of $S .*: ok")))'
        if zpool list usb; then false; fi

        plug scratch3 unbind; zfs snapshot $S@2; sleep 6; plug scratch3 bind
        await '(($(logged "replication of $S .*: ok") == 2))'
        """
    )
    assert scene.json("lpreserver verify")[0]["snapshots"] == 2
    assert "not plugged in" in scene.fails("plug scratch3 unbind; lpreserver replicate run")
    scene.sh("plug scratch3 bind; wipefs -a /dev/disk/by-id/virtio-scratch[34]{-part1,}")
