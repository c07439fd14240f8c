"""pc-sysinstall's configuration files and its plan."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pc_sysinstall import regions
from pc_sysinstall.config.lines import Remarks, listed, read_text
from pc_sysinstall.config.parse import parse
from pc_sysinstall.plan.layout import Machine, Slot, plan_layout
from pc_sysinstall.system.network import network_files
from pc_sysinstall.system.software import missing_packages

from zfscore.disks import BlockDevice
from zfscore.errors import Problem

EXAMPLES = sorted((Path(__file__).parents[2] / "installer/pc-sysinstall/examples").glob("*.cfg"))
GIB = 1 << 30
NAMES = [f"sd{letter}" for letter in "abcdefgh"]
MACHINE = Machine(
    {name: BlockDevice(f"/dev/{name}", "disk", 100 * GIB) for name in [*NAMES, "nvme0n1"]}, {}, {}
)


def file(*parts, more=""):
    """Its partition lines start at line 6."""
    head = "installMode=fresh\nrootPass=x\ndisk0=sda\npartition=all\ncommitDiskPart\n"
    lines = (
        part if part.startswith("encpass") else f"disk0-part={part}"
        for part in parts or ["ZFS 0 /"]
    )
    return head + "".join(f"{line}\n" for line in lines) + f"commitDiskLabel\n{more}"


def planned(text, machine=MACHINE):
    remarks = Remarks()
    config = parse(text, remarks)
    return config, plan_layout(config, machine, remarks), remarks


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_draw_no_remark(example):
    _, _, remarks = planned(read_text(example))
    assert (remarks.errors, remarks.warnings) == ([], [])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("=", " = ").replace("\nd", "\n  d").replace("all\n", "all \t\n"),
        lambda text: (
            text.replace("commitDisk", "COMMITdisk")
            .replace("fresh", '"FRESH"')
            .replace("ZFS", "zfs")
        ),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(resave, tmp_path):
    text = file("ZFS.eli 0 /,/opt(atime=off) (mirror: sdb)", "encpass=two  words")
    (tmp_path / "cfg").write_text(resave(text), newline="")
    config, _, remarks = planned(read_text(tmp_path / "cfg"))
    assert (config, remarks.errors, remarks.warnings) == (planned(text)[0], [], [])


def test_utf_16_is_named(tmp_path):
    (tmp_path / "cfg").write_text(file(), encoding="utf-16")
    with pytest.raises(Problem, match="not UTF-8"):
        read_text(tmp_path / "cfg")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (file("UFS+S 0 /"), "line 6: disk0-part: Linux cannot run from UFS"),
        (file("ZFS 0 /", "SWAP 0 none"), "line 7: only one partition"),
        (file("ZFS.eli 0 /"), "line 6: ZFS.eli needs encpass"),
        (file("ZFS.eli 0 /", "encpass=short"), "line 7: ZFS needs a passphrase of 8"),
        (file("ZFS 0 /", "encpass=long enough"), "line 7: the partition above is not encrypted"),
        (file("ZFS 0 /(encryption=on)"), "line 6: encryption cannot be set"),
        (file("ZFS 0 / (raidz2: sdb)"), "line 6: disk0-part: raidz2 needs at least 3"),
        (file("ZFS 0 / (mirror: sda)"), "line 6: sda is named twice"),
        (file("ZFS 0 / (mirror: ada1)"), "line 6: there is no disk ada1"),
        (file("ZFS 0 / (mirror: sdb stripe sdc)"), "line 6: disk0-part: all of a pool's groups"),
        (file("ZFS 0 /,/boot"), "line 6: /boot cannot be a dataset"),
        (file("ZFS 200000 /"), "line 6: /dev/sda is 99651 MB too small"),
        (file("ZFS 0 /home"), "no partition holds /"),
        (file().replace("=all", "=free"), "line 4: only partition=all"),
        (file(more="installInteractiv=yes"), "line 8: unknown key 'installInteractiv'; did you"),
        (
            file(more="netSaveDev=a\nnetSaveIPv6=fd00::2\nnetSaveDefaultRouter=10.0.0.1"),
            "line 10: 10.",
        ),
        (file(more="rsyncHost=h"), "line 8: rsyncHost: installing from rsync"),
        (file(more="userName=root\ncommitUser"), "line 8: the account root exists"),
        (file(more="userName=ann"), "line 8: this user's block must end with commitUser"),
        (file(more="hostname=a;b"), "line 8: hostname: 'a;b' is not a host name"),
        (file(more="installPackages=vim -oAPT::x"), "line 8: installPackages: '-oAPT::x' is not"),
        (file(more="netSaveDev=eth0\nnetSaveIP=10.0.0.2"), "line 9: netSaveMask is missing"),
        (file(more="packageType=tar\nlocalPath=/srv"), "line 8: installFile is missing"),
    ],
)
def test_an_error_names_its_line(text, error):
    (found,) = listed(planned(text)[2].errors)
    assert found.startswith(error)


def test_no_remark_quotes_a_password():
    more = "hunter2\nuserEncPass=hunter2\nrootPass=hunter2 \n"
    more += "ftpPath=http://me:hunter2@host/\nrootPas=hunter2"
    remarks = planned(file(more=more))[2]
    assert {number for number, _ in remarks.errors + remarks.warnings} == {8, 9, 10, 11, 12}
    assert "hunter2" not in str(remarks.errors + remarks.warnings)


def test_disks_in_use_and_pools_elsewhere_are_refused():
    machine = MACHINE._replace(
        in_use={"/dev/sda": "busy"}, pools={"zroot": frozenset(["/dev/sdh"])}
    )
    assert listed(planned(file(), machine)[2].errors) == [
        "line 3: /dev/sda is in use: busy",
        "line 6: a pool named zroot exists on other disks; choose another zpoolName",
    ]
    assert not planned(file(), MACHINE._replace(pools={"zroot": frozenset(["/dev/sda"])}))[2].errors


@given(
    st.sampled_from(["mirror:", "raidz:", "raidz3:", "stripe:", ""]),
    st.lists(st.sampled_from(["log", "cache", "spare"]), max_size=3),
    st.sampled_from([",", " ", ", "]),
    st.integers(64, 9000),
)
def test_every_data_disk_boots_and_is_used_whole(shape, roles, separator, swap):
    extras = " ".join(f"{role} {name}" for role, name in zip(roles, NAMES[4:], strict=False))
    text = file(f"SWAP {swap} none", f"ZFS 0 / ({shape} {separator.join(NAMES[1:4])} {extras})")
    _, layout, remarks = planned(text)
    assert not remarks.errors
    assert len(layout.disks) == 4 + len(roles)
    assert len(layout.esps) == len(layout.swaps) == 4 + roles.count("spare")
    assert {sum(p.size_mib for p in plan.partitions) for plan in layout.disks.values()} == {102398}
    members = [word for word in layout.pools[0].vdevs if isinstance(word, Slot)]
    assert sorted(slot.disk for slot in members) == sorted(layout.disks)


def test_encryption_covers_every_dataset_and_the_swap():
    _, layout, _ = planned(file("ZFS.eli 0 /,/data", "encpass=long enough", "SWAP 100 none"))
    assert all(d.name.startswith("zroot/encrypted") for d in layout.pools[0].datasets)
    assert list(layout.swaps.values()) == [True]
    assert "long enough" not in repr(layout) + "".join(layout.describe())


def test_datasets_that_hold_the_system_stay_in_the_environment():
    _, layout, _ = planned(file("ZFS 0 /,/usr,/var(canmount=off),/var/log(exec=off),/a/b"))
    datasets = {dataset.name: dataset.properties for dataset in layout.pools[0].datasets}
    assert datasets["zroot/ROOT/default/usr"] == {"canmount": "noauto"}
    assert (
        datasets["zroot/usr"] == datasets["zroot/var"] == datasets["zroot/a"] == {"canmount": "off"}
    )
    assert datasets["zroot/var/log"] == {"exec": "off"}


def test_a_router_goes_with_the_interface_that_reaches_it():
    more = "netSaveDev=a b\nnetSaveIP_b=10.0.0.2\nnetSaveMask_b=255.0.0.0\n"
    more += "netSaveDefaultRouter=10.9.9.9"
    files = network_files(planned(file(more=more))[0].network)
    assert files["70-a.network"].endswith("DHCP=ipv4\nIPv6AcceptRA=yes\n")
    assert files["70-b.network"].endswith("Address=10.0.0.2/8\nGateway=10.9.9.9\n")


def test_every_kernel_gets_its_headers_and_real_hardware_its_firmware():
    config = planned(file())[0]
    anew = missing_packages(config, set(), is_virtual=False)
    assert {"linux-image-amd64", "linux-headers-amd64", "intel-microcode", "zfs-zed"} <= set(anew)
    added = missing_packages(config, {"linux-image-cloud-amd64"}, is_virtual=True)
    assert [name for name in added if name.startswith("linux-")] == ["linux-headers-cloud-amd64"]


@pytest.mark.parametrize(
    ("typed", "locale"),
    [("ru", "ru_RU.UTF-8"), ("en", "en_US.UTF-8"), ("EN-gb.utf8", "en_GB.UTF-8"), ("xx", None)],
)
def test_languages(typed, locale):
    assert (
        regions.locale_for(typed, ["en_GB.UTF-8", "en_US.UTF-8", "ru_RU.UTF-8", "ru_UA.UTF-8"])
        == locale
    )
