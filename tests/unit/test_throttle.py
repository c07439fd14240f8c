"""The throttle tool's sums, and what DKMS is made to do."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from zfs_throttle import dkms, fio
from zfs_throttle.blocks import resilver_seconds
from zfs_throttle.cli.common import time_text
from zfs_throttle.parameters import DIRTY_MAX, LOG_MAX, SCALE, Throttle
from zfs_throttle.tuning import recommend

from zfscore.errors import Problem

MIB = 1 << 20


@pytest.mark.parametrize(("block", "hours"), [(128 << 10, 186.4), (8 * MIB, 2.9)])
def test_eight_disks_of_a_terabyte_at_a_hundred_reads(block, hours):
    assert round(resilver_seconds(8 << 40, block, 100) / 3600, 1) == hours


def test_delays_at_the_middle_of_the_curve():
    stock, patched = (Throttle(1000 * MIB, 60, 500_000, unit) for unit in (None, 128 << 10))
    assert stock.delay(800 * MIB, MIB) == patched.delay(800 * MIB, 4096) == 500_000
    assert patched.delay(800 * MIB, MIB) == 8_000_000
    assert patched.delay(600 * MIB, MIB) == 0
    assert stock.delay(2000 * MIB, MIB) == 100_000_000


@given(st.integers(100 << 10, 1 << 40), st.integers(64 * MIB, 1 << 36), st.booleans())
def test_advice_is_safe_and_lets_the_pool_reach_its_speed(speed, most, is_patched):
    throttle = Throttle(most, 60, 1, 128 << 10 if is_patched else None)
    values = {name: value for name, (value, _) in recommend(throttle, speed, MIB, most).items()}
    assert min(most, 128 * MIB) <= values[DIRTY_MAX] <= most
    assert values[LOG_MAX] > values[DIRTY_MAX]
    assert 0 < values[SCALE] * values[DIRTY_MAX] < 1 << 64
    tuned = throttle._replace(dirty_max=values[DIRTY_MAX], scale=values[SCALE])
    assert tuned.delay(tuned.dirty_max * 67 // 100, MIB) < 1e9 * MIB / speed


def test_percentiles():
    result = fio.Result(0, {30: 1, 10: 98, 20: 1})
    assert [result.percentile(percent) for percent in (50, 98, 99, 100)] == [10, 10, 20, 30]
    assert fio.Result(0, {}).percentile(99) is None


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [(2500, "2.5 us"), (999_900, "1.0 ms"), (45e9, "45 s"), (3e11, "5.0 min"), (6.7e14, "186 h")],
)
def test_times(nanoseconds, text):
    assert time_text(nanoseconds) == text


@pytest.fixture
def etc(tmp_path, monkeypatch):
    monkeypatch.setattr(dkms, "_OVERRIDES", tmp_path / "zfs.conf")
    monkeypatch.setattr(dkms, "_HOME", tmp_path / "home")
    monkeypatch.setattr(dkms, "_HOOK", tmp_path / "home/hook")
    return tmp_path


@pytest.mark.parametrize("own", ["ZFS_DKMS_ENABLE_DEBUG=y", "# MAKE=x\r\n\n"])
def test_the_users_own_dkms_settings_are_kept(etc, own):
    (etc / "zfs.conf").write_bytes(own.encode())
    for _ in range(2):
        dkms.check_overrides()
        dkms.hook()
    assert (etc / "zfs.conf").read_text().count("\n# BEGIN") == 1
    dkms.unhook()
    assert os.listdir(etc) == ["zfs.conf"]
    assert (etc / "zfs.conf").read_bytes().decode() in (own, f"{own}\n")


def test_another_make_command_is_refused(etc):
    (etc / "zfs-2.3.9.conf").write_text('MAKE[0]="make V=1"')
    with pytest.raises(Problem, match="sets MAKE"):
        dkms.check_overrides()


@pytest.mark.parametrize(
    ("version", "source", "compiles", "built"),
    [
        ("2.4.1", "old", "true", "new"),
        ("2.5.0", "old", "true", "old"),
        ("2.3.9", "moved on", "true", "moved on"),
        ("2.3.9", "old", "! grep new source", "old"),
    ],
)
def test_a_module_is_built_whether_or_not_the_patch_fits(etc, version, source, compiles, built):
    dkms.hook()
    (etc / "home/module.patch").write_text("--- a/source\n+++ b/source\n@@ -1 +1 @@\n-old\n+new\n")
    (etc / "META").write_text(f"Version:       {version}\n")
    (etc / "source").write_text(f"{source}\n")
    (etc / "Makefile").write_text(f"all:\n\t{compiles}\n\tcp source module\n")
    script = "home/hook make -j2 > log 2>&1 && home/hook report log"
    notice = subprocess.check_output(script, shell=True, cwd=etc, text=True)
    assert (etc / "module").read_text() == f"{built}\n"
    assert ("built without it" in notice) == (built != "new")
