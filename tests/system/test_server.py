"""A server that trusts no client. The guest is both."""

import json
from pathlib import Path

import pytest

from tests.system.scene import said, sent

# The clock must not run on into a new day while a test counts days.
DAY = 'day() { date -s "2030-07-$1 12:00" > /dev/null; }\n'


@pytest.fixture
def server(scene):
    """$B/me is this machine's place, with the account `vault`."""
    scene.sh("id vault || useradd --create-home vault; rm -rf ~vault/.ssh")
    scene.replica = f"{scene.box}/me/lab"
    return scene


def enrol(server, options=""):
    return server.sh(
        f"""
        lpreserver replicate key | lpreserver client add $B/me --key - --account vault {options}
        lpreserver replicate add backupsys vault 22 $S $B/me manual --retries 0
        """
    )


def test_an_append_only_key_adds_resumes_and_restores(server):
    server.sh(
        """
        zfs create $S/child; zfs create -V 4M $S/disk; fill $S 6M; zfs snapshot -r $S@1
        zfs clone $S/child@1 $S/clone; fill $S/clone 2M; zfs snapshot -r $S@2
        """
    )
    printed = enrol(server, "--quota 12M")
    assert "zfs allow -u vault create,receive," in printed
    assert (
        f'restrict,command="/usr/bin/python3 -P -m lpreserver agent --root {server.box}/me'
        in printed
    )
    assert "Rights: append-only" in printed
    server.sh(
        """
        lpreserver replicate run $S --bwlimit 500K &> /dev/null & await "has_arrived $R 1"
        cut_link; wait; await '! pgrep --uid vault'
        """
    )
    assert server.replicate()["sent"][0]["resumed_at"]
    server.assert_mirrored()

    server.sh("fill $S 9M large; zfs snapshot -r $S@3")
    assert "quota" in said(server.replicate(ok=False)["failures"])
    server.sh("rm /$S/large; zfs release $(zfs holds -H $S@3 | cut -f2) $S@3")
    server.sh("zfs destroy -r $S@3; zfs rename $S/child $S/moved; zfs snapshot -r $S@4")
    assert server.replicate()["discarded_partial"] == [server.replica]

    assert server.json("lpreserver verify --deep")[0]["read_back"] == 14
    server.sh("lpreserver replicate restore $S $S-back")
    server.assert_same_files("$S/clone@4", "$S-back/clone@4")
    server.assert_same_files("$S@4", "$S-back@4")
    server.sh("zfs destroy -R $S-back")
    assert "append-only" in server.fails("lpreserver replicate pruneremote $S --orphans --yes")


def test_everything_forbidden_is_refused(server):
    server.sh("zfs create $S/child; for n in 1 2; do fill $S 9K; zfs snapshot -r $S@$n; done")
    enrol(server, "--quota 1G")
    server.replicate()
    server.guest.put(Path(__file__).with_name("forbidden.py"), "/run/forbidden.py")
    # ZFS would allow it all, so only the agent stands in the way.
    server.sh(
        """
        zfs snapshot $S@3; zfs create $B/other; zfs create $B/me2
        zfs send $S@1 | zfs receive -o lpreserver:replica='1 0 tank' $B/other/lab
        zfs allow -u vault create,receive,mount,userprop,destroy,send,rename,promote,rollback,\\
quota,mountpoint,canmount,sharenfs,sharesmb,volmode,snapdev,readonly,keylocation,clone $B
        """
    )
    survey = """
        zfs list -Hpr -t all -o name,guid $B; zfs get -Hpr -s local,received all $B; ls -A ~vault
        """
    before = server.sh(survey)
    outcomes = json.loads(server.sh("python3 /run/forbidden.py $S $B/me $B/other"))
    assert outcomes.pop("seen") == [[server.replica], ""]
    by_zfs = {name for name, outcome in outcomes.items() if "server refuses" not in outcome}
    assert by_zfs == {
        "receive over a snapshot",
        "receive over later history",
        "receive over a dataset",
        "abort what is whole",
    }
    assert "DONE" not in outcomes.values()
    shell = "ssh -i /etc/lpreserver/id_ed25519 vault@backupsys"
    server.sh(f"{shell} zfs destroy -r $R < /dev/null | grep -q append-only")
    assert server.sh(survey) == before


def test_a_changed_key_cannot_lock_the_old_snapshots(server):
    server.sh(
        """
        echo original | zfs create -o encryption=on -o keyformat=passphrase \\
            -o pbkdf2iters=100000 $S/secret
        fill $S/secret 2M; zfs snapshot -r $S@1; zfs clone $S/secret@1 $S/twin; zfs snapshot -r $S@2
        """
    )
    enrol(server)
    server.replicate()
    server.sh(
        """
        echo ransomed | zfs change-key $S/secret; zfs clone $S/secret@2 $S/late
        zfs snapshot -r $S@3
        """
    )
    report = server.replicate(ok=False)
    assert said(report["failures"]).count("refuses to replace the encryption key") == 3
    server.sh("echo original | zfs load-key -n $R/secret; lpreserver client accept-key $B/me")
    assert sent(server.replicate()).keys() == {"secret", "twin", "late"}
    server.sh("echo ransomed | zfs load-key -n $R/secret")


@pytest.mark.usefixtures("clock")
def test_a_flood_pushes_nothing_out_and_a_rewind_undoes_it(server):
    server.sh(f"{DAY} day 01")
    enrol(server, "--keep all=1,daily=4")
    server.sh(
        DAY
        + """
        zfs create $S/child
        for n in 1 2 3 4; do
            day 0$n; echo good $n > /$S/child/file
            zfs snapshot -r $S@auto-2030-07-0$n-10-00-00
            zfs snapshot -r $S@auto-2030-07-0$n-11-00-00
            lpreserver replicate run; lpreserver client prune
        done
        date -s '1 hour'; echo ransom > /$S/child/file; zfs create $S/junk
        for year in $(seq 2025 2034); do zfs snapshot -r $S@auto-$year-08-01-00-00-00; done
        lpreserver replicate run
        python3 - <<FORGERY
from lpreserver.config.model import Login
from lpreserver.replication.targets.connect import connect_to_read
with connect_to_read(Login("backupsys", "vault")) as target:
    for role in ("gone", "aside"):
        target.set_properties({"$R/child": {"lpreserver:source": f"1 7 {role} small"}})
    target.set_properties({"$R/child@auto-2030-07-03-10-00-00": {"lpreserver:record": "junk"}})
FORGERY
        lpreserver run-due
        """
    )
    good = [
        f"auto-2030-07-0{name}-00-00" for name in ("1-10", "2-10", "3-10", "3-11", "4-10", "4-11")
    ]
    assert server.labels(f"{server.replica}/child")[:-10] == good

    server.sh(
        """
        sed -i 's/ --append-only//' ~vault/.ssh/authorized_keys
        (sleep 170 | ssh -i /etc/lpreserver/id_ed25519 vault@backupsys) &> /run/session &
        await 'grep -q confined /run/session'; lpreserver client remove $B/me
        await '! pgrep --uid vault'; [ ! -s ~vault/.ssh/authorized_keys ]
        """
    )
    assert "--yes" in server.fails("lpreserver client rewind $B/me '2030-07-04 12:30'")
    server.sh("lpreserver client rewind $B/me '2030-07-04 12:30' --yes")
    assert server.labels(server.replica) == good
    assert server.datasets(server.replica) == ["", "/child"]
    enrol(server)
    server.sh("zfs destroy -r $S; lpreserver replicate restore $S $S")
    assert server.sh("cat /$S/child/file") == "good 4\n"
    assert "No backup into" in server.fails("date -s '4 days'; lpreserver check >&2", status=2)


def test_a_server_pulls_from_a_client_that_has_no_key_for_it(server):
    server.sh("zfs create $S/child; fill $S 3M; fill $S/child 3M; zfs snapshot -r $S@1")
    added = server.json("lpreserver client add $B/me --account vault --pull localhost $S hour")
    line = added["client_key_line"]
    assert line.startswith(
        f'restrict,command="lpreserver offer {server.source} --to lab" ssh-ed25519 '
    )
    server.sh(f"cp ~/.ssh/authorized_keys /run/keys; echo '{line}' >> ~/.ssh/authorized_keys")
    try:
        server.sh("lpreserver replicate keyexchange localhost root")
        server.sh("lpreserver run-due; test ! -e ~vault/.ssh")
        server.assert_mirrored()

        # One dataset that fails in a large stream does not take the session with it.
        server.sh("zfs set quota=4M $R/child; fill $S/child 9M; fill $S 9M; zfs snapshot -r $S@2")
        assert f"{server.source}/child was not replicated" in server.fails("lpreserver client pull")
        assert server.labels(server.replica) == ["1", "2"]
        assert "last pull" in server.fails("lpreserver check >&2", status=2)
        assert "up to date" in server.sh("zfs set quota=none $R/child; lpreserver client pull")
        server.assert_same_files("$S/child@2", "$R/child@2")
        assert server.held() == []

        server.sh("lpreserver client add $B/me --pull localhost tank hour")
        assert "does not offer tank" in server.fails("lpreserver client pull")
    finally:
        server.sh("cp /run/keys ~/.ssh/authorized_keys")
