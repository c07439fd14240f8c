"""Planning a new disk, the wizard's pools, and a restored system's tables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pc_sysinstall.restore.tables import adapt_tables
from pc_sysinstall.wizard.shapes import shapes_for
from pc_sysinstall.wizard.storage import Pool, edited

from beadm.model import System
from lpreserver.mirror.plan import plan_attach
from lpreserver.mirror.rack import Rack
from tests.unit.test_installer import NAMES, planned
from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.model import Dataset
from zfscore.partitions import MIB, TABLE_MIB
from zfscore.tables import Tables
from zfscore.vdevs import Topology, Vdev


@given(
    esp=st.sampled_from([512, 2048]),
    swap=st.sampled_from([0, 100, 4096]),
    data=st.integers(3000, 9000),
    unused=st.sampled_from([0, 1000]),
    extra=st.integers(-2000, 2000),
)
def test_a_new_disk_is_laid_out_like_the_old_or_refused(esp, swap, data, unused, extra):
    sizes = {disks.BIOS_BOOT: 1, disks.ESP: esp, disks.ZFS: data, disks.SWAP: swap}
    sizes = {kind: size for kind, size in sizes.items() if size}
    parts = tuple(
        BlockDevice(f"/dev/sda{n}", "part", size * MIB, n, partition_type=kind)
        for n, (kind, size) in enumerate(sizes.items(), 1)
    )
    old = BlockDevice(
        "/dev/sda", "disk", (sum(sizes.values()) + TABLE_MIB + unused) * MIB, children=parts
    )
    new = BlockDevice("/dev/sdb", "disk", old.size + extra * MIB)
    leaf = Vdev(1, "disk", "/dev/sda3", "ONLINE", "data", 12, data * MIB, False, False, ())
    system = System(Dataset("tank/ROOT", 0), (), {})
    rack = Rack(Topology("tank", 0, [leaf], None, 0), [old, new], {1: parts[2]}, True, system)
    if extra + unused < 0:
        with pytest.raises(Problem, match="too small"):
            plan_attach(rack, new, None, "")
        return
    made = {part.type: part.size_mib for part in plan_attach(rack, new, None, "").partitions}
    assert made == sizes | {disks.ZFS: data if unused else data + extra}


@pytest.mark.parametrize("count", range(1, len(NAMES) + 1))
def test_each_shape_that_the_wizard_offers_is_planned_with_its_capacity(count):
    kinds = {shape.kind for shape in shapes_for(count)}
    assert [f"raidz{n}" in kinds for n in (1, 2, 3)] == [count >= n for n in (3, 4, 5)]
    for shape in shapes_for(count):
        lines = Pool("tank", NAMES[0], shape.vdevs(NAMES[:count]), 0).lines()
        _, layout, remarks = planned("\n".join(["installMode=fresh", *lines]))
        assert not remarks.errors
        sizes = [plan.partitions[-1].size_mib for plan in layout.disks.values()]
        assert (len(sizes), layout.pools[0].usable_mib) == (count, shape.usable_mib(sizes))


def test_editing_datasets():
    mounts = edited("tank", {"/": {}}, "/opt/ Compression=zstd 'note:x=a b'")
    assert mounts == {"/": {}, "/opt": {"compression": "zstd", "note:x": "a b"}}
    assert edited("tank", mounts, "remove /opt") == {"/": {}}
    for typed in ("/etc", "opt", "/opt quota", "/opt a=b|c=d", "remove /home"):
        with pytest.raises(ValueError, match=r"\w"):
            edited("tank", mounts, typed)


def test_a_restored_system_waits_for_no_disk_of_the_old_machine(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/crypttab").write_text("swap0 PARTUUID=old /dev/urandom swap\nbox UUID=box\n")
    kept = "# mine\n/swapfile  none  swap\nnas:/x /x nfs defaults\n"
    (tmp_path / "etc/fstab").write_text(
        f"{kept}/dev/mapper/swap0 none swap nofail\nUUID=1 none swap sw\nUUID=2 /boot/efi vfat\n"
        "/dev/sdb1 /data ext4 noatime 0 2\ntank/old /old zfs\n/dev/zvol/tank/v /v ext4\n"
        "other/m /m zfs defaults\n"
    )
    assert list(
        adapt_tables(
            tmp_path, lambda name: name.replace("tank", "new"), lambda name: name.startswith("new/")
        )
    ) == [
        "box",
        "/data",
        "/m",
    ]
    Tables(tmp_path).add_swap("fresh", is_encrypted=True)
    assert (tmp_path / "etc/fstab").read_text() == (
        f"{kept}/dev/sdb1 /data ext4 noatime,nofail 0 2\nnew/old /old zfs\n"
        "/dev/zvol/new/v /v ext4\nother/m /m zfs defaults,nofail\n"
        "/dev/mapper/swap0 none swap nofail 0 0\n"
    )
    crypttab = (tmp_path / "etc/crypttab").read_text()
    assert crypttab.startswith("box UUID=box none nofail\nswap0 PARTUUID=fresh /dev/urandom swap,")


@pytest.mark.parametrize(
    "keys",
    [
        "zfsRemoteDataset=/pool/backups/old\nzfsProps=.lp-props-pool-backups-old",
        "zfsRemoteDataset=pool/backups/old\nzfsProps=.lp-props-pool#backups#old",
        "zfsProps=.lp-props-pool#backups#old",
    ],
)
def test_the_paper_s_spelling_and_the_code_s(keys):
    lines = [
        "installMode=zfsrestore",
        "sshHost=nas",
        "sshUser=me",
        keys,
        *Pool("tank", "sda", "", 0).lines(),
    ]
    config, layout, remarks = planned("\n".join(lines))
    assert (remarks.errors, remarks.warnings, layout.pools[0].datasets) == ([], [], [])
    assert (config.restore.login, config.restore.dataset) == (("nas", "me", 22), "pool/backups/old")
