"""The patch and its tool, on the real module. How much faster it is, is for `make bench`."""

import json

import pytest

PARAMETERS = "/sys/module/zfs/parameters"
# saturate: keeps `slow` full of 1 MiB blocks until the script ends. delays POOL: its counters.
HELPERS = r"""
delays() { awk '/^delay_.*_count/ { printf "%s ", $3 }' /proc/spl/kstat/zfs/$1/iostats; echo; }
saturate() {
    zfs create -o recordsize=1M slow/large; zfs create -o recordsize=4K slow/small
    dd if=/dev/zero of=/slow/large/file bs=1M 2> /dev/null & writer=$!
    trap 'kill $writer; wait; zfs destroy slow/large; zfs destroy slow/small' EXIT
    echo 0 > /proc/spl/kstat/zfs/slow/iostats
    until (($(delays slow | cut -d' ' -f2) > 10)); do sleep 0.5; done
}
"""


def test_delays_are_counted_by_kind_and_by_pool(rig):
    printed = rig.run(
        f"""{HELPERS}
        saturate; delays slow
        dd if=/dev/zero of=/slow/small/file bs=4K count=50 status=none; delays slow
        dd if=/dev/zero of=/slow/large/sequential bs=4K count=600 status=none; delays slow
        delays tank
        """
    )
    alone, small, sequential, other = (
        list(map(int, line.split())) for line in printed.splitlines()
    )
    assert alone[0] == 0
    assert 25 < small[0] < 60
    # Small writes that fill a large block one after another are small.
    assert sequential[0] - small[0] > 300
    assert other == [0, 0]


@pytest.mark.parametrize(("unit", "reaches_the_limit"), [(128 << 10, False), (0, True)])
def test_large_blocks_stop_everyone_only_without_the_patch(rig, unit, reaches_the_limit):
    stops = rig.run(
        f"""
        echo $((64 << 20)) > {PARAMETERS}/zfs_dirty_data_max
        echo {unit} > {PARAMETERS}/zfs_delay_unit_bytes
        stops() {{ awk '/dirty_over_max/ {{ print $3 }}' /proc/spl/kstat/zfs/dmu_tx; }}
        zfs create -o recordsize=4M slow/huge; stops
        dd if=/dev/zero of=/slow/huge/file bs=4M count=30 status=none; stops
        zfs destroy slow/huge
        """
    ).split()
    assert (stops[0] != stops[1]) == reaches_the_limit


def test_a_small_write_overtakes_a_large_one(rig):
    """By the order in which they end, not by the clock."""
    order = rig.run(
        f"""{HELPERS}
        echo $((64 << 20)) > {PARAMETERS}/zfs_dirty_data_max
        saturate; zfs set recordsize=16M slow/large
        (dd if=/dev/zero of=/slow/large/huge bs=16M count=1 status=none; echo large) & large=$!
        until grep -qs dmu_tx_wait /proc/$(pgrep -P $large)/stack; do kill -0 $large; done
        dd if=/dev/zero of=/slow/small/file bs=4K count=10 status=none; echo small; wait $large
        """
    )
    assert order == "small\nlarge\n"


def test_status_says_who_pays(rig):
    printed = rig.run(
        f"""{HELPERS}
        saturate; zfs-throttle top slow -n 1 -d 3 --json; zfs-throttle status
        runuser -u backupuser -- zfs-throttle status slow > /dev/null
        """
    )
    line, _, text = printed.partition("\n")
    report = json.loads(line)
    slow = report["pools"]["slow"]
    assert report["delay_from_bytes"] < slow["dirty_bytes"] < report["dirty_max_bytes"]
    assert slow["delay_ns"]["1048576"] > 8 * slow["delay_ns"]["4096"] > 0
    assert slow["large"]["per_second"] > 0
    assert report["pools"].keys() == {"slow"}
    assert list(report["pools"]["slow"]["bytes_per_second"]) == ["slow/large"]
    assert [name.split()[0] for name in report["waiting"]] == ["dd"]
    assert "Module   patched" in text
    assert "tank: nothing waited" in text


def test_bench_compares_and_cleans_up(rig):
    bench = "zfs-throttle bench slow --ramp 3 --seconds 4"
    assert "Add --yes" in rig.attempt(bench).stderr
    rig.run(f"echo 65536 > {PARAMETERS}/zfs_delay_unit_bytes")
    report = json.loads(rig.run(f"{bench} --yes --json"))
    assert list(report) == ["stock", "patched"]
    for result in (*report["stock"].values(), *report["patched"].values()):
        assert sum(result["histogram_ns"].values()) == result["writes"] > 0
    left = rig.run(
        f"""
        {bench} --yes & run=$!
        until pgrep -x fio > /dev/null; do sleep 0.2; done; sleep 2; kill $run; wait $run || true
        cat {PARAMETERS}/zfs_delay_unit_bytes; zfs list -Hro name slow; pgrep -x fio || true
        """
    )
    assert left == "65536\nslow\n"


def test_tune_measures_applies_and_resets(rig):
    measured = json.loads(rig.run("zfs-throttle tune slow --json"))
    assert 0 < measured["bytes_per_second"] < 11 << 20
    assert rig.run("zfs list -Hro name slow") == "slow\n"

    tune = "zfs-throttle tune slow --speed 20M --apply"
    rig.run("echo 'options zfs zfs-delay-scale=7' > /etc/modprobe.d/own.conf")
    assert "own.conf sets zfs_delay_scale too" in rig.attempt(tune).stderr
    rig.run(f"rm /etc/modprobe.d/own.conf; {tune}")
    reload = "zpool export -a; modprobe -r zfs; modprobe zfs; zpool import -ad /dev/disk/by-id"
    dirty_max = f"cat {PARAMETERS}/zfs_dirty_data_max"
    unload = "systemctl stop zfs-zed 2> /dev/null || true"
    assert rig.run(f"{dirty_max}; {unload}; {reload}; {dirty_max}") == f"{200 << 20}\n" * 2
    now, reloaded = rig.run(
        f"zfs-throttle tune --reset >&2; {dirty_max}; {reload}; {dirty_max}"
    ).split()
    assert int(now) == pytest.approx(int(reloaded), rel=0.001)


@pytest.mark.full
def test_stress(rig):
    """All kinds of writes at once, checked by fio, while the parameters change under them."""
    rig.run(
        f"""
        for size in 4K 128K 1M 16M; do zfs create -o recordsize=$size slow/$size; done
        zfs create -V 64M slow/volume; udevadm settle
        cd {PARAMETERS}
        pick() {{ shuf -n 1 -e "${{@:2}}" > $1; }}
        while sleep 0.3; do
            pick zfs_delay_unit_bytes 0 1 5000 131072 131072 1048576 4294967295
            pick zfs_delay_scale 0 1 500000 500000 50000000 100000000000
            pick zfs_wrlog_data_max $((4 << 20)) $((256 << 20))
        done & changer=$!
        while sleep 1; do
            rm -rf /slow/128K/tree; cp -r /usr/share/zoneinfo/Asia /slow/128K/tree
            zfs snapshot slow/4K@now; zfs send slow/4K@now | zfs receive -u slow/copy
            zfs destroy -r slow/copy; zfs destroy slow/4K@now
        done & churner=$!
        job() {{ echo --name=$1 --directory=/slow/$1 --bsrange=$2 --size=$3 --numjobs=2; }}
        cd /run; fio --rw=randwrite --verify=crc32c --fallocate=none \
            $(job 4K 4k-64k 16m) --fsync=16 $(job 128K 512-256k 32m) $(job 1M 4k-3m 64m) \
            $(job 16M 1m-32m 128m) --name=volume --filename=/dev/zvol/slow/volume --direct=1 \
            --bsrange=4k-1m
        kill $changer $churner; wait
        until zpool export slow; do sleep 1; done; zpool import -d /dev/disk/by-id slow
        zpool scrub -w slow; zpool status slow | grep 'repaired 0B .* with 0 errors'
        zfs list -Hd1 -o name slow | sed 1d | xargs -n1 zfs destroy -r
        """,
        timeout=1800,
    )
