"""beadm's planners."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beadm import records
from beadm.adoption.apply import adjusted_fstab
from beadm.adoption.plan import plan_adoption
from beadm.adoption.survey import Candidate, Survey
from beadm.automatic import expired
from beadm.boot import loader
from beadm.changes import partings
from beadm.listing import size
from beadm.removal import is_untouched, plan_removal
from tests.unit.environments import MIB, environment, system
from zfscore import disks
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.model import Dataset, Version
from zfscore.mounts import Mount, parse_mounts

DOOMED = "tank/ROOT/doomed"


def history(labels, clones):
    snapshots = tuple(Version(DOOMED, label, n, n) for n, label in enumerate(labels))
    return {DOOMED: Dataset(DOOMED, 1, snapshots)} | {name: Dataset(name, 2) for name in clones}


@given(st.lists(st.integers(0, 5), max_size=5))
def test_b6_no_snapshot_that_a_clone_rests_on_is_destroyed(cloned_at):
    origins = {f"tank/ROOT/c{n}": f"{DOOMED}@{at}" for n, at in enumerate(cloned_at)}
    others = [environment(f"c{n}", n + 2) for n in range(len(cloned_at))]
    machine = system(environment("default"), environment("doomed", 1), *others)
    removal = plan_removal(machine, machine.named("doomed"), history("012345", origins), origins)
    newest = max(cloned_at, default=-1)
    assert removal.snapshots == [f"{DOOMED}@{n}" for n in range(newest + 1, 6)]
    assert [origins[heir] for heir in removal.promotions] == [f"{DOOMED}@{newest}"] * bool(origins)


@pytest.mark.parametrize(
    ("labels", "untouched"), [([], True), (["auto-2027-01-01-00-00-00"], True), (["mine"], False)]
)
def test_b7_a_users_snapshot_saves_an_automatic_environment(labels, untouched):
    machine = system(environment("default"), environment("doomed", 1, origin="tank/ROOT/default@x"))
    removal = plan_removal(machine, machine.named("doomed"), history(labels, []), {})
    assert is_untouched(removal) == untouched


def test_b7_only_marked_environments_beyond_the_newest_expire():
    marked = [environment(f"apt-{n}", n, marks={records.AUTOMATIC: "apt"}) for n in range(7)]
    machine = system(environment("default", 9), environment("apt-by-name-only", 8), *marked)
    assert expired(machine) == ["apt-6", "apt-5"]


def test_environments_part_at_their_nearest_common_ancestor():
    origins = {"b": "a@1", "c": "b@2", "d": "a@3"}
    assert partings("a", "c", origins) == ["a@1"]
    assert partings("c", "b", origins) == ["b@2"]
    assert partings("c", "d", origins) == ["a@1", "a@3"]
    assert partings("c", "imported", origins) == []


def test_sizes_are_the_originals():
    assert [size(n) for n in (0, 688128, 1048570, 5905580032)] == ["0.0K", "672.0K", "1.0M", "5.5G"]


def test_mounts_with_spaces():
    line = "30 1 0:28 / /my\\040files rw shared:1 - zfs tank/my\\040files rw\n"
    assert parse_mounts(line) == [Mount("tank/my files", "/my files", "zfs")]


ESP = BlockDevice(
    "/dev/sda2", "part", 512 * MIB, partition_type=disks.ESP, content="vfat", uuid="A"
)
DISK = BlockDevice("/dev/sda", "disk", 1 << 40, children=(ESP,))
PACKAGES = {
    "zfs-initramfs",
    "initramfs-tools",
    "grub2-common",
    "dosfstools",
    "iproute2",
    "efibootmgr",
}
PACKAGES |= {*loader.EFI_PACKAGES, *loader.BIOS_PACKAGES}


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"distribution": "ubuntu"}, "It is ubuntu"),
        ({"installed": PACKAGES | {"proxmox-kernel-helper"}}, "proxmox-boot-tool"),
        ({"installed": PACKAGES - {"shim-signed"}}, "apt install shim-signed"),
        ({"mounts": [Mount("/dev/sda3", "/boot", "ext4")]}, "/boot is a partition"),
        ({"mounts": [Mount("tank/var", "/var", "zfs")]}, "/var is tank/var"),
        ({"unshared": ("/home",)}, "/home has files in tank/ROOT/default"),
        ({"esps": []}, "No EFI system partition is on /dev/sda"),
        ({"esps": [Candidate(DISK, ESP, 90 * MIB)]}, "has 90 MiB free, and needs 168"),
        ({"is_uefi": False}, "BIOS boot partition"),
    ],
)
def test_other_layouts_get_a_precise_refusal(difference, cause):
    machine = system(environment("default"))
    inventory, esps = machine.running.inventory, [Candidate(DISK, ESP, 500 * MIB)]
    survey = Survey(machine, "debian", True, True, PACKAGES, (), inventory, [DISK], esps)
    assert plan_adoption(survey).esps == esps
    with pytest.raises(Problem, match=cause):
        plan_adoption(survey._replace(**difference))


def test_adoption_lets_no_fstab_line_stop_a_boot():
    text = "bpool/BOOT/x /boot zfs nodev 0 0\nUUID=A /boot/efi vfat defaults 0 1\n"
    text += "/dev/x /data ext4 ro\n"
    adjusted = adjusted_fstab(text)
    assert adjusted == adjusted_fstab(adjusted)
    boot, esp, data = adjusted.splitlines()
    assert (boot[0], data) == ("#", "/dev/x /data ext4 ro")
    assert esp.startswith("UUID=A /boot/efi vfat defaults,noauto,nofail,")
