"""The power fails in the middle of a command, and the machine still boots."""

import os
import random
import re
from collections import Counter

import pytest

pytestmark = pytest.mark.full
CUTS = int(os.environ.get("POWER_CUTS", "3"))
_CALLS = "fsync,rename,unlink,sendfile,umount2,ioctl"
_WRITES = re.compile(
    r"(fsync|rename|unlink|sendfile|umount2)\(|ioctl.*ZFS_IOC_(SNAPSHOT,|CLONE|SET_PROP|PROMOTE|DESTROY|RENAME)"
)
# What comes before, and the command.
COMMANDS = {
    "create": ("", "beadm create new"),
    "activate": (
        "beadm create new; beadm mount new /mnt; (cd /mnt; make_files_unique); umount -R /mnt",
        "beadm activate new",
    ),
    "destroy": ("beadm create old; beadm create -e old new", "beadm destroy -F old"),
    "rename": ("", "beadm rename default new"),
    "kernel-update": ("cd /; make_files_unique; sync", "/etc/kernel/postinst.d/zz-beadm"),
}


def writes_of(trace):
    """Each call that changes something, as its name and how many of that name have been made."""
    seen = Counter()
    for line in trace.splitlines():
        name = line.partition("(")[0]
        seen[name] += 1
        if _WRITES.match(line):
            yield name, seen[name]


def reset(desk):
    if desk.active().get("new") == "NR" and "default" not in desk.listed():
        desk.sh("beadm rename new default")
    desk.tidy()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_power_cut_leaves_a_machine_that_boots(desk, name):
    before, command = COMMANDS[name]
    before = f"zfs create tank/ROOT/default/opt; {before}".rstrip("; ")
    desk.sh(before)
    writes = list(
        writes_of(desk.sh(f"strace -o /run/trace -e {_CALLS} {command} >&2; cat /run/trace"))
    )
    assert len(writes) >= CUTS
    chance = random.Random(os.environ.get("POWER_CUT_SEED", name))
    # One from each stretch of the command.
    for stretch in range(CUTS):
        call, nth = chance.choice(
            writes[stretch * len(writes) // CUTS : (stretch + 1) * len(writes) // CUTS]
        )
        print(f"cutting after {call} number {nth}")
        reset(desk)
        desk.sh(before)
        desk.sh(
            f"""
            : > /run/trace
            strace -o /run/trace -e {call} -e inject={call}:signal=STOP:when={nth} \\
                {command} &> /dev/null &
            until grep -q 'stopped by SIGSTOP' /run/trace; do kill -0 $!; sleep 0.2; done
            """
        )
        desk.cut_power()
        assert "NR" in desk.active().values() or name == "activate"
        again = desk.attempt(command)
        assert again.returncode == 0 or re.search("already exists|does not exist", again.stderr)
        assert desk.sh("beadm doctor --fix").endswith("no problems\n")
    reset(desk)
