"""beadm's commands on an installed system, without a restart."""

import json
import re

import pytest

WHEN = r"\d{4}-\d\d-\d\d \d\d:\d\d"
MENU_UPDATED = "GRUB configuration updated successfully\n"


def test_the_original_commands_print_the_original_messages(desk):
    assert desk.sh("beadm create newbe") == f"{MENU_UPDATED}Created successfully\n"
    assert re.fullmatch(
        rf"BE      Active Mountpoint  Space Created\n"
        rf"default NR     /          \d\d\d\.\dM {WHEN}\n"
        rf"newbe   -      -          [ \d]{{3}}\.\d[KM] {WHEN}\n",
        desk.sh("beadm list"),
    )
    assert re.fullmatch(
        rf"newbe\t-\t-\t\S+\t{WHEN}\ndefault\tNR\t/\t\S+\t{WHEN}\n",
        desk.sh("beadm list -H -C name"),
    )
    assert re.search(
        r"\n\nnewbe\n  tank/ROOT/newbe .*\n    default@\d{4}-", desk.sh("beadm list -a")
    )
    assert desk.refused("beadm create newbe") == "ERROR: Boot environment 'newbe' already exists\n"
    assert desk.refused("beadm mount nope").startswith(
        "ERROR: Boot environment 'nope' does not exist"
    )
    assert "not a valid name" in desk.refused('beadm create "x\'; reboot"')

    assert desk.sh("beadm activate default") == "Already activated\n"
    assert desk.sh("beadm activate -t newbe").endswith("Activated successfully\nfor next boot\n")
    assert desk.active() == {"default": "NR", "newbe": "T"}
    for name in ("default", "newbe"):
        assert "Cannot destroy active boot environment" in desk.refused(f"beadm destroy -F {name}")
    assert desk.sh("beadm activate -T").endswith("Temporary activation removed\n")

    assert (
        desk.sh("echo n | beadm destroy newbe")
        == "Boot environment 'newbe' has not been destroyed\n"
    )
    assert "Add -F" in desk.refused("beadm destroy newbe")
    assert desk.sh("echo YES | beadm destroy newbe") == f"{MENU_UPDATED}Destroyed successfully\n"
    assert desk.offered() == ["default"]
    assert desk.sh("beadm check; zfs list -H -t snapshot") == ""


def test_children_belong_to_their_environment(desk):
    desk.sh(
        """
        zfs create -o compression=zstd tank/ROOT/default/opt; echo old > /opt/file
        beadm create default@old; echo new > /opt/file
        beadm create -e default@old past
        """
    )
    assert desk.sh("beadm chroot past cat /opt/file") == "old\n"
    assert (
        desk.sh("zfs list -H -o canmount,compression tank/ROOT/{default,past}/opt")
        == "noauto\tzstd\n" * 2
    )
    assert desk.offered() == ["default", "past"]

    place = re.fullmatch(
        r"Mounted successfully on '(/var/tmp/BE-past\..{8})'\n", desk.sh("beadm mount past")
    )[1]
    assert "already mounted" in desk.refused("beadm mount past")
    assert f"mounted at {place}" in desk.refused("echo y | beadm destroy past")
    desk.sh(f"beadm snapshot past@kept; echo edited > {place}/opt/file")
    assert f"mounted at {place}" in desk.refused("beadm rollback -F past@kept")
    desk.sh(f"beadm umount {place}; ! test -e {place}")
    assert desk.sh("beadm rollback -F past@kept >&2; beadm jail past cat /opt/file") == "old\n"

    desk.sh("beadm destroy -F past; zfs list tank/ROOT/default{,/opt}@old")
    desk.sh("zfs snapshot tank/ROOT/default@partial")
    assert "not a whole system" in desk.refused("beadm create -e default@partial half")


@pytest.mark.full
def test_an_export_is_the_whole_environment(desk):
    desk.sh(
        """
        zfs create -o compression=zstd tank/ROOT/default/opt; echo child > /opt/file
        beadm create clone; beadm export clone | beadm import copy; beadm destroy -F clone
        """
    )
    assert desk.sh("beadm chroot copy cat /opt/file") == "child\n"
    assert desk.sh("zfs list -H -o origin,compression tank/ROOT/copy/opt") == "-\tzstd\n"
    cut = "beadm export copy | head -c 3000000 | beadm import cut"
    assert "`zfs receive` failed" in desk.refused(cut)
    assert desk.offered() == ["default", "copy"]
    assert list(desk.listed()) == ["default", "copy"]


def test_b6_destroying_the_middle_of_a_chain_keeps_both_ends(desk):
    desk.sh(
        """
        beadm create b; edit b 'echo from-b > etc/mark'
        beadm create -e b c; beadm create -e b d
        zfs snapshot tank/ROOT/b@foreign
        zfs clone tank/ROOT/b@foreign tank/foreign -o mountpoint=none
        """
    )
    assert "tank/foreign is a clone" in desk.refused("beadm destroy -F b")
    desk.sh("zfs destroy tank/foreign; beadm destroy -F b")
    assert desk.offered() == ["default", "d", "c"]
    assert desk.sh("beadm chroot c cat /etc/mark; beadm chroot d cat /etc/mark") == "from-b\n" * 2
    assert desk.sh("beadm destroy -F d >&2; beadm destroy -F c >&2; zfs list -H -t snapshot") == ""


def test_destroy_takes_no_named_snapshot_but_the_origin_asked_for(desk):
    desk.sh(
        """
        beadm create default@mine; beadm create -e default@mine b
        beadm create b@kept; beadm create -e b@kept c
        beadm mount -s ro c /mnt; if touch /mnt/file; then false; fi; beadm diff c; beadm umount c
        beadm destroy -F -o b
        """
    )
    snapshots = "zfs list -H -t snapshot -o name"
    assert desk.sh(snapshots).split() == ["tank/ROOT/c@kept", "tank/ROOT/default@mine"]
    assert desk.sh(f"beadm destroy -F -o c >&2; {snapshots}") == ""


def test_b10_the_menu_the_default_and_a_trial_follow_a_rename(desk):
    desk.sh("beadm create idle; beadm activate -t idle")
    desk.sh("beadm rename idle other; beadm rename default main")
    assert desk.active() == {"main": "NR", "other": "T"}
    assert set(re.findall(r"root=ZFS=\d+/ROOT/(\w+)", desk.menu())) == {"main", "other"}
    assert desk.sh("beadm rename main default").endswith("Renamed successfully\n")


def test_it_works_beside_lpreserver_and_its_holds(desk):
    desk.sh(
        """
        beadm create held
        lpreserver cronsnap tank start daily@22 3
        while lpreserver mksnap tank && [ ! -e /run/stop ]; do :; done > /dev/null &
        trap 'touch /run/stop' EXIT
        beadm create busy; beadm rename busy busier; beadm destroy -F busier
        touch /run/stop; wait $!
        zfs snapshot tank/ROOT/held@flight
        zfs hold lpreserver-0123abcd tank/ROOT/held@flight; zfs hold mine tank/ROOT/held@flight
        """
    )
    assert "zfs release mine" in desk.refused("beadm destroy -F held")
    desk.sh("zfs release mine tank/ROOT/held@flight")
    running = "flock /run/lifeboat/route-0123abcd.lock beadm destroy -F held"
    assert "replication of tank/ROOT/held@flight is already running" in desk.refused(running)
    assert desk.offered() == ["default", "held"]
    desk.sh("beadm destroy -F held; lpreserver mksnap tank")
    assert list(desk.listed()) == ["default"]
    desk.sh(
        """
        lpreserver cronsnap tank stop
        zfs list -H -t snapshot -o name tank | xargs -n1 zfs destroy -r
        """
    )


def test_an_upgrade_touches_only_its_clone(desk):
    desk.sh(
        """
        make_package service 2 'mkdir /var/log/service; echo new | tee /srv/state /srv/fresh
            invoke-rc.d cron restart; setsid sleep 54321 &'
        echo old > /srv/state
        """
    )
    cron = desk.sh("pidof cron")
    done = desk.attempt("cd /srv; beadm upgrade --name next -- dpkg -i service_2.deb")
    assert done.returncode == 0, done.stderr
    assert "changes were dropped:\n  /srv/state\n" in done.stderr
    assert "exist by then:\n  /srv/fresh\n" in done.stderr
    assert desk.active() == {"default": "NR", "next": "T"}
    assert (
        desk.sh("cat /srv/state; pidof cron; ! ls /var/log/service; ! pgrep -x sleep")
        == f"old\n{cron}"
    )
    assert json.loads(desk.sh("beadm diff --json default next")) == [
        {"package": "service", "before": None, "after": "2"}
    ]

    warned = desk.sh("echo root:changed | chpasswd; beadm activate --try next 2>&1")
    assert "'next' lacks the changes:\n  /etc/shadow\n  List them" in warned

    desk.sh("beadm activate -T")
    assert "exit status 3" in desk.refused("beadm upgrade --name broken -- sh -c 'exit 3'")
    assert "exit status 100" in desk.refused("beadm upgrade --name offline")
    assert desk.active() == {"default": "NR"}
    assert desk.offered() == ["default", "next"]
    assert "upgrade failed" in desk.refused("beadm activate broken")


def test_b7_apt_keeps_environments_and_prunes_only_its_own(desk):
    install = "make_package tool {0}; apt-get install -qq /srv/tool_{0}.deb 2>&1".format
    desk.sh("beadm set keep=1; beadm create mine; zfs create -o mountpoint=/data tank/ROOT/data")
    assert "Kept the system" in desk.sh(install(1))
    (first,) = (name for name, entry in desk.listed().items() if entry["automatic"])
    assert desk.sh(f"beadm diff {first}").split()[3:] == ["tool", "-", "1"]
    desk.sh(f"zfs create -u tank/ROOT/{first}/precious")
    desk.sh("/usr/libexec/beadm/hook apt")
    second = list(desk.listed())[-1]
    desk.sh("/usr/libexec/beadm/hook apt; zfs list tank/ROOT/data")
    names = list(desk.listed())
    assert names[:3] == ["default", "mine", first]
    assert len(names) == 4
    assert second not in names

    desk.sh(
        "make_package broken 1 false; dpkg -i /srv/broken_1.deb || true; apt-get purge -y broken"
    )
    assert list(desk.listed()) == names

    desk.sh("zfs set beadm:format=99 tank/ROOT")
    assert "format 99" in desk.sh(install(2))
    desk.sh("zfs set beadm:format=1 tank/ROOT; dpkg --purge tool")
    desk.sh("beadm set keep=5")
