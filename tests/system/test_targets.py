"""Adding targets, their retention, and what is stored on them."""

import base64
import json
import shlex
import zlib

import pytest

from tests.system.scene import agent_first, first_of, plain_first, said

ADD = "lpreserver replicate add backupsys backupuser 22 $S $B"


def commands_in(message):
    return "\n".join(line for line in message.splitlines() if line.startswith(("  zfs", "  zpool")))


def record_of(scene, snapshot):
    version, count, _ = scene.get("lpreserver:record", snapshot).split()
    assert version == "1"
    text = "".join(scene.get(f"lpreserver:record:{n}", snapshot) for n in range(int(count)))
    return json.loads(zlib.decompress(base64.b64decode(text)))


@plain_first
def test_add_prints_the_commands_that_are_missing(scene, transport):
    scene.sh(
        """
        zpool destroy old 2> /dev/null || true
        zpool create -f -d old /dev/disk/by-id/virtio-scratch3
        zfs set recordsize=1M $S; fill $S 1M; zfs snapshot $S@1
        """
    )
    add = f"lpreserver replicate add backupsys backupuser 22 $S old/b 22 --transport {transport}"
    scene.sh(commands_in(scene.fails(add)).replace("mountpoint=none", "mountpoint=/b"))
    message = scene.fails(add)
    assert (
        "zfs allow -u backupuser create,receive,mount,userprop,destroy,send,hold old/b" in message
    )
    assert "zpool set feature@large_blocks=enabled old" in message
    assert scene.json("lpreserver replicate list") == []

    scene.sh(commands_in(message))
    output = scene.sh(f"{add} 2>&1")
    assert f"Transport: {transport}. Rights: minimal." in output
    scene.sh(commands_in(output))
    found = scene.json(add)
    assert (found["rights"], found["warnings"]) == ("full", [])
    assert scene.sh("lpreserver replicate list").splitlines()[2:] == [
        f"{scene.source} -> backupuser@backupsys[22]:old/b Time: 22"
    ]
    scene.sh("lpreserver replicate run $S; zfs list old/b/lab@1; zpool destroy old")


def test_two_sources_never_share_a_replica(scene):
    scene.allow("minimal")
    scene.sh(f"zfs create $S/other; zfs snapshot -r $S@1; {ADD} manual")
    other_dataset = "lpreserver replicate add localhost backupuser 22 $S/other $B manual"
    assert "--name" in scene.fails(other_dataset)
    namesake = f"""
        mkdir -p /tmp/namesake; tr 0-9a-f 1-9a-f0 < /etc/machine-id > /tmp/namesake-id
        unshare --mount sh -c "mount --bind /tmp/namesake-id /etc/machine-id
            mount --bind /tmp/namesake /etc/lpreserver; {ADD} manual"
        """
    assert "another machine" in scene.fails(namesake)
    scene.replicate()
    assert "another machine" in scene.fails(namesake)
    assert "claim" not in scene.sh("zfs get -s local all $B")
    assert "inside" in scene.fails("lpreserver replicate add --local $S $S/other manual")


def test_a_target_with_tcsh_and_no_agent_works_after_a_key_exchange(scene):
    scene.sh(
        """
        useradd --create-home --shell /usr/bin/tcsh stranger; echo stranger:secret | chpasswd
        printf 'echo -n welcome\nsetenv PATH /usr/bin:/bin\n' > ~stranger/.cshrc
        zfs allow -u stranger create,receive,mount,userprop,destroy,send,hold $B
        zfs create "$S/a b"; zfs snapshot -r $S@1
        chmod 700 /usr/local/bin/lpreserver
        """
    )
    try:
        add = "lpreserver replicate add 127.0.0.2 stranger 22 $S $B manual"
        assert "keyexchange 127.0.0.2 stranger 22" in scene.fails(add)
        scene.sh(
            """
            echo '#!/bin/sh' > /root/answers
            echo 'case "$1" in *assword*) echo secret;; *) echo yes;; esac' >> /root/answers
            chmod +x /root/answers
            SSH_ASKPASS=/root/answers SSH_ASKPASS_REQUIRE=force \
                lpreserver replicate keyexchange 127.0.0.2 stranger 22
            """
        )
        assert scene.json(add)["uses"] == "plain"
        scene.replicate()
    finally:
        scene.sh("chmod 755 /usr/local/bin/lpreserver")
    scene.assert_mirrored()
    scene.sh("test -e ~stranger/.lp-props-${R//\\//#}")

    scene.sh("echo 127.0.0.2 $(cat /etc/lpreserver/id_ed25519.pub) > /etc/lpreserver/known_hosts")
    assert "has changed" in said(scene.replicate(ok=False)["failures"])


@agent_first
def test_each_restore_point_has_its_record(scene, transport):
    scene.connect(transport)
    awkward = "two  words\ttab\nline $(touch /tmp/ran) 'quote' ü"
    scene.sh(
        f"""
        zfs create -o mountpoint='/my files' $S/a; zfs create $S/b; zpool set bootfs=$S/a tank
        zfs set test:note={shlex.quote(awkward)} $S/a
        for n in 1 2 3; do zfs set test:big$n=$(head -c 5000 /dev/urandom | base64 -w0) $S/b; done
        zfs snapshot -r $S@1; lpreserver replicate run $S
        zfs set atime=off $S; zfs snapshot -r $S@2; lpreserver replicate run $S
        zpool set bootfs= tank; zfs destroy -r $S/b; zfs set atime=on $S
        lpreserver replicate run $S
        """
    )
    first, second = record_of(scene, "$R@1"), record_of(scene, "$R@2")
    then, now = (
        {d["name"]: d["properties"] for d in r["datasets"].values()} for r in (first, second)
    )
    assert then[f"{scene.source}/a"] == {"mountpoint": "/my files", "test:note": awkward}
    assert (then[scene.source], now[scene.source]) == ({}, {"atime": "on"})
    assert now[f"{scene.source}/b"] == then[f"{scene.source}/b"]
    assert first["pool"]["bootfs"] == f"{scene.source}/a"
    assert first["pool"]["devices"] == [["tank", [["/dev/disk/by-id/virtio-scratch1-part1", []]]]]

    assert scene.sh("cat ~backupuser/.lp-props-${R//\\//#}").splitlines() == [
        f"{scene.source} atime on",
        f"{scene.source}/a mountpoint /my files",
    ]
    assert [scene.get("backup:lpreserver", f"$S@{n}") for n in (1, 2)] == [" ", "LATEST"]
    scene.sh("test ! -e /tmp/ran")


@plain_first
def test_a_target_is_pruned_only_by_its_own_retention(scene, transport):
    scene.connect(transport)
    scene.sh(
        """
        for day in 1 2 3 4 5; do zfs snapshot $S@auto-2020-01-0$day-00-00-00; done
        lpreserver replicate run $S
        zfs destroy $S@%auto-2020-01-04-00-00-00; zfs snapshot $S@manual
        """
    )
    assert scene.replicate()["pruned"] == []
    assert "no retention" in scene.fails("lpreserver replicate pruneremote $S --yes")

    scene.connect(transport, keep=2)
    scene.sh("zfs hold theirs $R@auto-2020-01-02-00-00-00")
    assert "auto-2020-01-02-00-00-00" in said(scene.replicate()["warnings"])
    assert [label[5:15] for label in scene.labels(scene.replica)] == [
        *("2020-01-02", "2020-01-04", "2020-01-05", "l")
    ]

    scene.connect(transport)
    scene.sh(
        """
        zfs release theirs $R@auto-2020-01-02-00-00-00
        lpreserver set pruneremote ON; lpreserver replicate pruneremote $S --yes
        """
    )
    scene.assert_mirrored()


def test_every_sync_target_is_served_and_removal_takes_only_its_own_marks(scene):
    routes = [scene.route("local", name=name, time="sync") for name in ("lab", "second")]
    routes.append(scene.route("local", name="never"))
    scene.configure(schedule=[scene.schedule(keep=1)], target=routes)
    scene.sh("lpreserver mksnap $S")
    assert scene.datasets(scene.box) == ["", "/lab", "/second"]
    assert "several targets" in scene.fails("lpreserver replicate remove $S")
    scene.sh("lpreserver replicate remove $S local:$R")
    assert len(scene.bookmarks()) == 1
    scene.assert_mirrored()
    label = scene.labels(scene.source)[0]
    assert scene.sh("lpreserver status").splitlines()[2:] == [
        f"{scene.source} -> local - {label} - {label}",
        f"{scene.source} -> local - {label} - NONE",
    ]


@pytest.mark.parametrize(
    "request_bytes",
    [r"\xff\xff\xff\xff", r'\0\0\0\x29{"id":1,"op":"destroy","args":["-r tank"]}'],
    ids=["oversized", "option-for-name"],
)
def test_the_agent_refuses_a_malformed_request(scene, request_bytes):
    assert "protocol" in scene.fails(f"printf '{request_bytes}' | lpreserver agent")


@first_of("afterwards", "destroy $made; $zfs snapshot $made", "destroy $made")
def test_a_snapshot_that_was_only_reported_received_fails_the_run(scene, afterwards):
    scene.connect("plain")
    scene.sh("zfs allow -u backupuser snapshot $B; zfs create $S/child; zfs snapshot -r $S@1")
    scene.replicate()
    bookmarks = scene.bookmarks()
    liar = f"""#!/bin/sh
        zfs={scene.sh("command -v zfs").strip()}; $zfs "$@" || exit; for made; do :; done
        case "$1 $made" in receive*/child@2) $zfs {afterwards};; esac
        """
    scene.sh(f"zfs snapshot -r $S@2; install <(echo {shlex.quote(liar)}) /usr/local/bin/zfs")
    try:
        (failure,) = scene.replicate(ok=False)["failures"]
    finally:
        scene.sh("rm /usr/local/bin/zfs")
    assert "It was reported received" in failure["why"]
    assert next(name for name in bookmarks if "/child#" in name) in scene.bookmarks()
