"""Records of up to 16 MiB, on the real module."""

import json

import pytest

from tests.system.scene import first_of

SIZES = ("128K", "256K", "512K", "1M", "2M", "4M", "8M", "16M")
# populate PARENT SIZES: a dataset for each size, with lz4 and without, and a file in it that is
# partly random and ends in the middle of a block.
POPULATE = """
[ -e /run/sample ] ||
    for n in 1 2 3 4 5 6 7 8 9; do head -c 1M /dev/urandom; seq 160000; done > /run/sample
populate() {
    for size in "${@:2}"; do for compression in lz4 off; do
        zfs create -o recordsize=$size -o compression=$compression $1/$size-$compression
        cp /run/sample /$1/$size-$compression/file
    done; done
}
"""
REIMPORT = "zpool export {0}; zpool import -d /dev/disk/by-id {0}"


def assert_intact(scene, parent, sizes):
    files = [f"/{parent}/{size}-{kind}/file" for size in sizes for kind in ("lz4", "off")]
    rows = scene.sh(f"cksum /run/sample {' '.join(files)}").splitlines()
    assert [row.split()[:2] for row in rows[1:]] == [rows[0].split()[:2]] * len(files)


def test_what_is_written_reads_back(scene):
    scene.sh(f"{POPULATE} populate $S {' '.join(SIZES)}; {REIMPORT.format('tank')}")
    assert_intact(scene, scene.source, SIZES)
    blocks = scene.sh(f"cd /$S; stat -c %o {{{','.join(SIZES)}}}-{{lz4,off}}/file").split()
    assert list(map(int, blocks)) == [128 << 10 << n for n in range(8) for _ in range(2)]
    used = [int(scene.get("referenced", f"{scene.source}/16M-{kind}")) for kind in ("lz4", "off")]
    assert used[0] < used[1]


def test_the_feature_is_active_only_while_large_blocks_exist(scene):
    states = scene.sh(
        """
        zpool create -f own /dev/disk/by-id/virtio-scratch3; trap 'zpool destroy own' EXIT
        state() { zpool sync own; zpool get -Ho value feature@large_blocks own; }
        fill own 1M; state
        zfs create -o recordsize=1M own/large; fill own/large 2M; state
        zfs destroy own/large; zpool wait -t free own; state
        """
    )
    assert states.split() == ["enabled", "active", "enabled"]


@first_of("size", "16M", *SIZES[:-1])
def test_a_cut_replication_resumes(scene, size):
    scene.connect("agent")
    scene.sh(
        f"""{POPULATE}
        zfs set recordsize={size} compression=off $S; fill $S 64M; populate $S {size}
        zfs snapshot -r $S@one
        """
    )
    scene.sh(
        """
        lpreserver replicate run $S --bwlimit 6M 2> /dev/null >&2 & run=$!
        await "has_arrived $R 8"; cut_link; if wait $run; then false; fi; await target_is_idle
        """
    )
    assert scene.get("receive_resume_token", scene.replica) != "-"
    scene.replicate()
    scene.assert_mirrored()
    for child in ("", f"/{size}-lz4", f"/{size}-off"):
        scene.assert_same_files(f"$S{child}@one", f"$R{child}@one")
    block = scene.sh("mount -t zfs $R@one /mnt; stat -c %o /mnt/data*; umount /mnt")
    assert block == scene.sh("stat -c %o /$S/data*")


@pytest.mark.parametrize("sizes", [("128K", "16M"), pytest.param(SIZES, marks=pytest.mark.full)])
def test_raidz_resilvers_a_replaced_disk(scene, sizes):
    scene.sh(
        f"""{POPULATE}
        cd /var/tmp; rm -f disk?; truncate -s 1G disk{{1,2,3,4}}
        zpool create own raidz $PWD/disk{{1,2,3}}; populate own {" ".join(sizes)}
        zpool offline own $PWD/disk1; zpool replace -w own $PWD/disk1 $PWD/disk4
        # Without a second old disk, the data can only come from the new one.
        zpool export own; rm disk1 disk2; zpool import -d $PWD own
        """
    )
    try:
        assert_intact(scene, "own", sizes)
        for option in ("", "--scan"):
            report = json.loads(scene.sh(f"zfs-throttle blocks own --iops 50 --json {option}"))
            assert {128 << 10, 16 << 20} <= {share["block_size"] for share in report["sizes"]}
            size = int(scene.sh("zpool list -Hpo size own"))
            worst = report["resilver_seconds"]["raidz1-0"][str(16 << 20)]
            assert worst == pytest.approx(size / (16 << 20) / 50)
    finally:
        scene.sh("zpool destroy own; rm /var/tmp/disk?")
