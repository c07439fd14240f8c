"""A blank machine boots from a backup."""

import re

import pytest

from tests.boot.recovery import (
    DISK,
    PASSPHRASES,
    SURVEY,
    backup_of,
    reborn,
    replicate_again,
    rescue,
)

pytestmark = pytest.mark.usefixtures("own_machine")
IDENTITY = "cat /etc/machine-id /etc/ssh/*ed25519*.pub; hostid"


def assert_healthy(desk, esps):
    assert desk.sh("beadm doctor; systemctl --failed --quiet").endswith(f"{esps}: no problems\n")


def assert_incremental(desk, pool):
    report = replicate_again(desk, pool)
    assert report["ok"], report["failures"]
    assert {tuple(sent["snapshots"]) for sent in report["sent"]} == {("again",)}
    assert sum(sent["bytes"] for sent in report["sent"] if "ROOT" not in sent["dataset"]) < 30 << 20


def test_a_lost_machine_comes_back_on_a_mirror(tmp_path):
    backup = backup_of("plain")
    with rescue(backup, tmp_path, 2) as guest:
        # The other restores have a shell on the server. This one has only an append-only key.
        guest.run("lpreserver client add backup/machines --key /root/.ssh/id_ed25519.pub")
        guest.configure(f"ZFS 0 / (mirror: {DISK}2)")
        assert guest.restore().endswith("Installation finished!\n")
    with reborn(tmp_path, "uefi") as desk:
        assert desk.active() == {"second": "NR"}
        assert desk.sh(f"{SURVEY} survey tank late") == (backup / "survey").read_text()
        assert desk.sh(IDENTITY) == (backup / "identity").read_text()
        assert (
            desk.sh("cat /etc/which /home/user/file; head -1 /dev/zvol/tank/disk")
            == "second\nlate\nsector\n"
        )
        assert len(desk.sh("swapon --noheadings").splitlines()) == 2
        assert_healthy(desk, "2 ESPs")
        assert "tank - weekly @ 7 @ 00" in desk.sh("lpreserver listcron scrub")
        assert_incremental(desk, "tank")


@pytest.mark.full
def test_a_wrong_restore_writes_nothing(tmp_path):
    with rescue(backup_of("plain"), tmp_path, 1) as guest:
        guest.run("ssh-keygen -qN '' -f /root/other; mv /root/.ssh/id_ed25519 /root/right")
        right = "sshKey=/root/right"
        for part, keys, complaint in [
            ("ZFS 0 /", [right, "sshPort=2"], "is not known|No SSH server answers"),
            ("ZFS 0 /", [right, f"sshHostKey=SHA256:{'A' * 43}"], "does not have the host key"),
            ("ZFS 0 /", ["sshKey=/root/other"], "login as backupuser@backupsys was refused"),
            ("ZFS 0 /", ["sshPass=wrong"], "was refused"),
            ("ZFS 0 /", [right, "zfsRemoteDataset=backup/new"], "there are: backup/machines/old"),
            ("ZFS 0 /", [right, "zfsRestoreTime=2001-01-01"], "no snapshot from 2001"),
            ("ZFS.eli 0 /\nencpass=12345678", [right], "the backup is not encrypted"),
        ]:
            guest.configure(part, *keys)
            assert_refused(guest, complaint)
        guest.configure("ZFS 3100 /", right)
        guest.run("zfs destroy backup/machines/old/home@early")
        assert "Restore backup/machines/old as tank: @late" in guest.run(
            "pc-sysinstall -c /root/restore.cfg -n"
        )
        guest.configure("ZFS 0 /", right, "zfsRestoreTime=early")
        assert_refused(guest, "not complete at @early .* it lacks tank/home")
        guest.configure("ZFS 30000 /", right)
        assert_refused(guest, "too small")
    assert (tmp_path / "system1").stat().st_blocks == 0


def assert_refused(guest, complaint):
    done = guest.attempt("pc-sysinstall -c /root/restore.cfg")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search(complaint, done.stderr), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.full
def test_a_cut_restore_to_raidz_under_another_name_and_firmware(tmp_path):
    backup = backup_of("plain")
    with rescue(backup, tmp_path, 3) as guest:
        fingerprint = guest.run(
            """
            echo "backupuser:it's \\$ecret" | chpasswd; rm /root/.ssh/{id_ed25519,known_hosts}; sync
            ssh-keygen -lf /etc/ssh/ssh_host_ecdsa_key.pub
            """
        ).split()[1]
        login = ["sshPass=it's $ecret", f"sshHostKey={fingerprint}"]
        guest.configure(f"ZFS 0 / (raidz: {DISK}2 {DISK}3)", "zpoolName=fresh", *login)
        guest.run(
            """
            sync; pc-sysinstall -c /root/restore.cfg &> /root/out & run=$!
            arrived() {
                until (($(zfs get -Hpo value used fresh 2> /dev/null || echo 0) > $1 << 20)); do
                    kill -0 $run || { cat /root/out; false; }; sleep 1
                done
            }
            arrived 60; ss --kill dst 127.0.0.1 dport = 22
            arrived 200; grep 'Trying again' /root/out
            """
        )
        guest.cut_power()
        guest.run("zpool import -N backup || zpool list backup")
        printed = guest.restore()
        assert "Resume the restore" in printed
        assert int(re.search(r"Restoring: (\d+)%", printed)[1]) > 10
    with reborn(tmp_path, "bios") as desk:
        assert desk.active() == {"second": "NR"}
        survey = desk.sh(f"{SURVEY} survey fresh late").replace("fresh", "tank")
        assert survey == (backup / "survey").read_text()
        assert "fresh - daily@22" in desk.sh("lpreserver listcron")
        assert_healthy(desk, "3 ESPs")
        assert_incremental(desk, "fresh")


@pytest.mark.full
def test_an_encrypted_machine_at_an_earlier_time(tmp_path):
    first, changed = PASSPHRASES
    with rescue(backup_of("vault"), tmp_path, 1) as guest:
        guest.configure(f"ZFS.eli 0 /\nencpass={first}", "zfsRestoreTime=early")
        assert_refused(guest, "the passphrase does not open tank/encrypted")
        assert (tmp_path / "system1").stat().st_blocks == 0
        guest.configure(f"ZFS.eli 0 /\nencpass={changed}", "zfsRestoreTime=early")
        assert "WARNING" not in guest.restore().replace("WARNING: line", "")
    with reborn(tmp_path, "bios", changed) as desk:
        assert desk.active() == {"default": "NR"}
        assert desk.sh("zfs list -Hr -o encroot tank/encrypted | sort -u") == "tank/encrypted\n"
        assert (
            desk.sh("cat /home/user/file; lsblk -lno TYPE,MOUNTPOINT | grep -c 'crypt.*SWAP'")
            == "early\n1\n"
        )
        before = desk.sh("zfs list -Hr -t snapshot -o name backup")
        report = replicate_again(desk, "tank")
        assert not report["sent"]
        assert "lpreserver replicate resolve" in report["failures"][0]["try_next"]
        assert desk.sh("zfs list -Hr -t snapshot -o name backup") == before


@pytest.mark.full
def test_a_clone_is_a_machine_of_its_own(tmp_path):
    backup = backup_of("plain")
    with rescue(backup, tmp_path, 1) as guest:
        guest.configure("ZFS 0 /", "hostname=twin")
        guest.restore()
    with reborn(tmp_path, "bios") as desk:
        own = desk.sh(IDENTITY)
        assert set(own.splitlines()).isdisjoint((backup / "identity").read_text().splitlines())
        other = desk.sh("edit default 'cat etc/hostname etc/machine-id etc/ssh/*ed25519*.pub'")
        assert f"twin\n{own}".startswith(other)
        assert desk.sh("hostname; lpreserver replicate list --json") == "twin\n[]\n"
        assert desk.sh("find /etc/lpreserver /root -name 'id_*'") == ""
        assert desk.sh("zfs list -Ht snapshot tank/{etc/lpreserver,root}") == ""
        assert_healthy(desk, "1 ESP")
