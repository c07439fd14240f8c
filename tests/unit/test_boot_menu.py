"""Which kernels an ESP gets, and the menu's text."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beadm import records
from beadm.boot import display, script
from beadm.boot.initrd import key_files
from beadm.boot.inventory import newest_first
from beadm.boot.menu import Menu, essential_digests
from beadm.boot.selection import select, space_for
from beadm.records import Inventory, Trial
from tests.unit.environments import MIB, environment, kernel, system
from zfscore.errors import Problem

TRIAL = Trial("abc", "boot", 300, True)


def menu_of(machine, **options):
    return Menu(machine, select(machine, 2000 * MIB), "AAAA-BBBB", **options).text()


def arguments(text, identifier):
    return shlex.split(
        re.search(rf"--id '{identifier}'.*?linux \S+ (.*?)(; then)?\n", text, re.S)[1]
    )


kernels = st.lists(
    st.builds(kernel, st.sampled_from(["6.1", "6.2", "6.3"]), st.sampled_from("abcd")),
    min_size=1,
    max_size=3,
    unique_by=lambda k: k.version,
)


@given(st.lists(kernels, min_size=3, max_size=9), kernels, st.integers(0, 900))
def test_b2_a_selection_fits_beside_what_boots_now(contents, earlier, capacity):
    machine = system(
        *(
            environment(f"e{n}", n, found, trial=TRIAL if n == 1 else None)
            for n, found in enumerate(contents)
        ),
        default="e0",
        running="e2",
    )
    in_use = set(earlier[0].blobs)

    def fit(count):
        newest = {blob for found in contents[:count] for blob in found[0].blobs}
        return space_for(newest | in_use) <= capacity * MIB

    if not fit(2):
        with pytest.raises(Problem, match="short of room"):
            select(machine, capacity * MIB, in_use)
        return
    selection = select(machine, capacity * MIB, in_use)
    assert space_for(selection.blobs | in_use) <= capacity * MIB
    for number in range(3 if fit(3) else 2):
        assert selection.kernels[f"e{number}"][0] == contents[number][0]
    assert len([*selection.kernels, *selection.crowded_out]) == len(contents)
    text = Menu(machine, selection, "AAAA-BBBB").text()
    assert set(re.findall(r"kernels/([\w.-]+)", text)) == {blob.digest for blob in selection.blobs}
    assert essential_digests(text) == {blob.digest for blob in contents[0][0].blobs}


def test_fallbacks_are_numbers_that_allow_for_the_trial_entry():
    text = menu_of(
        system(
            environment("proven", 3, marks={records.BOOTED: "5"}),
            environment("default", 2, marks={records.BOOTED: "9"}),
            environment("new", 1, trial=TRIAL),
        )
    )
    assert re.findall(r"--id '(trial|be-\w+)'", text) == [
        "trial",
        "be-default",
        "be-new",
        "be-proven",
    ]
    assert re.findall(r"set fallback=(.*)", text) == ["2", "'1 3'"]


def test_only_a_trial_restarts_after_a_panic():
    settings = {
        "GRUB_CMDLINE_LINUX": "panic=0 zfs_force=1 rollback=1",
        "GRUB_CMDLINE_LINUX_DEFAULT": "quiet",
    }
    text = menu_of(
        system(environment("default"), environment("new", 1, settings=settings, trial=TRIAL))
    )
    ours = [
        "root=ZFS=777/ROOT/new",
        "spl.spl_hostid=0x0badcafe",
        "ro",
        "nohibernate",
        "beadm.esp=AAAA-BBBB",
    ]
    assert arguments(text, "be-new") == [*ours, "panic=0", "quiet"]
    assert arguments(text, "trial") == [
        *ours,
        "beadm.trial=abc",
        "beadm.seconds=300",
        "panic=10",
        "quiet",
    ]
    assert not {"quiet", "panic=0"} & set(arguments(text, "rescue-new"))


def test_during_a_rename_the_default_is_found_by_bootfs():
    text = menu_of(system(environment("default")), by_bootfs=True)
    assert arguments(text, "be-default")[:2] == ["root=zfs:AUTO", "rpool=tank"]


def test_b5_a_kernel_without_zfs_gives_way_to_an_older_one():
    found = [kernel("6.13", fault="has no zfs module in its initrd"), kernel("6.12")]
    assert "6.13" not in menu_of(system(environment("default", kernels=found)))
    with pytest.raises(Problem, match="has no zfs module"):
        menu_of(system(environment("default", kernels=found[:1])))


def test_b11_nothing_falls_back_to_a_zfs_that_cannot_import_the_pool():
    old = environment("old", 1, [kernel(zfs_release="2.1")], marks={records.BOOTED: "1"})
    machine = system(environment("default"), old)._replace(
        active_features=frozenset(["vdev_zaps_v2"]), known_features={"2.1": frozenset()}
    )
    assert "ROOT/old" not in menu_of(machine)
    assert "unset fallback" in menu_of(machine)


@given(st.text())
def test_any_text_stays_one_word(text):
    # GRUB treats single quotes and a backslash outside them as the shell does.
    (word,) = shlex.split(script.quoted(text))
    assert word == text or not text.isprintable()
    assert "\n" not in word


@pytest.mark.parametrize("typed", ["0", "-1", "", "soon"])
def test_there_is_always_a_countdown(typed):
    assert "set timeout=5" in display.render({"GRUB_TIMEOUT": typed}, [])


def test_a_serial_console_gets_text():
    lines = display.render({"GRUB_TERMINAL": "serial"}, ["console=ttyS1,115200n8"])
    assert "if serial --unit=1 --speed=115200; then" in lines
    assert "gfxterm" not in "".join(lines)


def test_kernels_are_ordered_by_their_numbers():
    ordered = ["6.13-amd64", "6.13-rc2-amd64", "6.12.100-amd64", "6.12.9-amd64"]
    assert newest_first([*reversed(ordered), "6.14.old", "7 x", "6.15.dpkg-tmp"]) == ordered


def test_b13_keys_are_recognised_after_keylocation_has_changed():
    sizes = {
        "etc/zfs/zfs-passphrase": 20,
        "etc/zfs/zfs-list.cache/tank": 300,
        "root/a.key": 32,
        "etc/pw": 9,
    }
    assert key_files(sizes, {"prompt"}) == ["etc/zfs/zfs-passphrase", "root/a.key"]
    assert "etc/pw" in key_files(sizes, {"file:///etc/pw"})
    assert key_files(sizes, {"none"}) == []


def test_version_1_records_open():
    inventory = Inventory.decode(
        '{"kernels":[{"version":"6.1","stamp":"s","image":["aa",1],"initrd":["bb",2],'
        '"zfs_release":"2.3","is_guarded":true,"fault":""}],'
        '"settings":{"GRUB_TIMEOUT":"7"},"settings_stamp":"t","fault":""}'
    )
    assert (inventory.kernels[0].blobs, inventory.settings) == (
        (("aa", 1), ("bb", 2)),
        {"GRUB_TIMEOUT": "7"},
    )
    trial = '{"token":"abc","boot_id":"boot","seconds":300,"becomes_default":true,"expected":[]}'
    assert Trial.decode(trial) == TRIAL
