"""Files and trees from snapshots and replicas."""

import pytest

from tests.system.scene import first_of

AS_USER = "runuser -u backupuser -- "
# Owner, mode, time, ACL and attributes of all below a path.
LOOKS = """
looks() { (cd "$1" && python3 -c '
import os, pathlib
for p in sorted([pathlib.Path(), *pathlib.Path().rglob("*")]):
    s, names = p.lstat(), sorted(os.listxattr(p, follow_symlinks=False))
    print(p, s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, [(n, os.getxattr(p, n)) for n in names],
          p.is_file() and p.read_bytes())
'); }
"""
# user::rw-, user:12345:r--, group::---, mask::r--, other::---
ACL = "0200000001000600ffffffff020004003930000004000000ffffffff10000400ffffffff20000000ffffffff"


def test_a_user_finds_and_restores_their_own_files(scene):
    scene.sh(
        f"""
        zfs set acltype=posix xattr=sa $S; cd /$S
        install -d -o backupuser -m 750 'my things'; cd 'my things'
        echo one > letter; chown backupuser letter; install -m 600 /dev/stdin ../secret <<< root
        zfs snapshot $S@a; touch letter; zfs snapshot $S@b; zfs snapshot $S@c
        echo two > letter; ln -s nowhere link; chown -h backupuser:backupuser link letter
        python3 -c 'import os
os.setxattr("letter", "user.mood", b"fine")
os.setxattr("letter", "system.posix_acl_access", bytes.fromhex("{ACL}"))'
        chgrp backupuser .; zfs snapshot $S@d
        """
    )
    letter = f"'/{scene.source}/my things/letter'"
    found = scene.json(f"{AS_USER} lpreserver versions {letter}")
    assert [([s["name"] for s in v["snapshots"]], v["current"]) for v in found] == [
        (["a", "b", "c"], False),
        (["d"], True),
    ]
    assert "exists" in scene.fails(f"{AS_USER} lpreserver restore {letter} --at a")
    assert "Permission denied" in scene.fails(
        f"{AS_USER} lpreserver restore /$S/secret --to /tmp/s"
    )

    before, after, old = scene.sh(
        f"""{LOOKS}
        cd /$S; looks 'my things' | sed 1d; echo ===
        rm 'my things'/*; zfs snapshot $S@e; cd 'my things'
        for name in letter link; do {AS_USER} lpreserver restore $name >&2; done
        looks . | sed 1d; echo ===
        {AS_USER} lpreserver restore letter --at b --to older >&2; cat older letter
        """
    ).split("===\n")
    assert before == after
    assert "user.mood" in after
    assert "posix_acl_access" in after
    assert old == "one\ntwo\n"


def test_folders_with_datasets_inside(scene):
    before = scene.sh(
        f"""{LOOKS}
        cd /$S; mkdir -m 710 top; chown 7:8 top; zfs create -o mountpoint=/$S/top/in $S/inner
        echo a > top/a; echo b > top/in/b; zfs snapshot -r $S@one; looks top
        echo changed > top/in/b; echo new > top/new; zfs snapshot -r $S@two
        """
    )
    assert len(scene.json("lpreserver versions /$S/top")) == 2
    assert (
        scene.sh(f"{LOOKS} lpreserver restore /$S/top --at one --to /$S/copy >&2; looks /$S/copy")
        == before
    )
    merged = scene.sh("cd /$S/top; lpreserver restore . --at one --overwrite >&2; cat in/b new")
    assert merged == "b\nnew\n"
    scene.sh("zfs destroy -r $S/inner; rm -r /$S/top; lpreserver restore /$S/top/a --at 0s")
    assert scene.sh("stat -c '%a %u' /$S/top; cat /$S/top/a") == "710 7\na\n"
    assert "or before" in scene.fails("lpreserver restore /$S/top/new --at 2001-01-01")


def test_overwriting_without_room_loses_nothing(scene):
    scene.sh(
        """
        mkdir /$S/top; cd /$S/top; for n in 1 2 3; do fill $S 2M top/$n; done; zfs snapshot $S@one
        for n in 1 2 3; do echo today > $n; done; zpool sync tank; zfs set quota=8M $S
        """
    )
    assert "nothing was changed" in scene.fails("lpreserver restore /$S/top --overwrite")
    assert scene.sh("cd /$S/top; ls -A; cat *") == "1\n2\n3\n" + "today\n" * 3


@first_of("transport", "plain", "local")
def test_root_takes_a_file_from_a_replica(scene, transport):
    scene.connect(transport)
    scene.sh("for n in 1 2; do echo $n > /$S/file; zfs snapshot $S@$n; done")
    scene.replicate()
    scene.sh("rm /$S/file; zfs destroy $S@%")
    host = "local" if transport == "local" else "backupsys"
    assert "not in any snapshot" in scene.fails("lpreserver restore /$S/file")
    restore = f"lpreserver restore /$S/file --from {host}"
    assert (
        scene.sh(f"{{ {restore}; {restore} --at 1 --to /$S/old; }} >&2; cat /$S/{{file,old}}")
        == "2\n1\n"
    )
    assert "scratch" not in scene.sh("zfs list")


@first_of(("transport", "rights"), ("plain", "minimal"), ("local", "full"))
def test_a_tree_comes_back_with_its_history_and_relations(scene, transport, rights):
    scene.connect(transport, rights)
    scene.sh(
        """
        zfs create -o compression=gzip -o recordsize=1M -o 'note:text=two  spaces\t' $S/a
        fill $S/a 3M; zfs create -V 8M -s $S/disk; zfs snapshot -r $S@one
        zfs clone $S/a@one $S/b; fill $S/b 1M; zfs snapshot -r $S@two
        """
    )
    scene.replicate()
    scene.sh("zfs promote $S/b; zfs create -o quota=1G $S/a/late; zfs snapshot -r $S@three")
    scene.replicate()
    scene.sh(
        "lpreserver replicate restore $S $B/copy; lpreserver replicate restore $S $B/then --at two"
    )

    copy = f"{scene.box}/copy"
    assert scene.snapshots(copy) == scene.snapshots(scene.source)
    columns = "name,origin,type,compression,recordsize,quota,note:text"
    listing = f"zfs list -Hpr -o {columns} {{0}} | sed s,{{0}},,g"
    assert scene.sh(listing.format(copy)) == scene.sh(listing.format(scene.source))
    scene.assert_same_files("$S/b@three", "$B/copy/b@three")
    assert scene.datasets(f"{scene.box}/then") == ["", "/a", "/b", "/disk"]
    assert scene.labels(f"{scene.box}/then") == ["one", "two"]
    assert "already exists" in scene.fails("lpreserver replicate restore $S/a $B/copy")


@pytest.mark.full
def test_a_cut_restore_of_an_encrypted_tree_resumes(scene):
    scene.connect("plain")
    scene.sh(
        """
        echo first-secret > /root/key
        zfs create -o encryption=on -o keyformat=passphrase -o keylocation=file:///root/key \\
            -o pbkdf2iters=100000 $S/e
        zfs create $S/e/big; fill $S/e/big 120M; zfs snapshot -r $S@one
        """
    )
    scene.replicate()
    scene.sh("echo second-secret > /root/key; zfs change-key $S/e; zfs snapshot -r $S@two")
    scene.replicate()
    printed = scene.sh(
        """
        zpool create slow /dev/disk/by-id/virtio-slow; trap 'zpool destroy slow' EXIT
        lpreserver replicate restore $S/e slow/e & run=$!
        big=slow/lpreserver-scratch-e/big
        await "has_arrived $big 4"; kill -9 $run; wait $run || true
        [ "$(zfs get -Ho value receive_resume_token $big)" != - ]
        lpreserver snapshot create slow meanwhile >&2
        lpreserver replicate restore $S/e slow/e >&2
        diff -r /$S/e /slow/e; zfs list -Hro encroot slow/e
        zpool history -i slow | grep -c 'resume receive'
        """
    )
    assert printed == "slow/e\nslow/e\n1\n"
