"""Running programs inside a system that is mounted but not booted."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from zfscore import mounts
from zfscore.files import read_or_empty, replace_file
from zfscore.shell import SYSTEM_PATH, attempt

# Exists in the chroot's own /run. The hooks then leave the menu to whoever opened the chroot.
MARKER = Path("/run/beadm-chroot")
PATH = f"{SYSTEM_PATH}:/usr/bin:/bin"

# Left behind by a power cut, it forbids nothing.
_NO_SERVICES = f"#!/bin/sh\n[ ! -e {MARKER} ] || exit 101\n"
# This shell is process 1 of a namespace, so whatever the command leaves running ends with it.
_ENTER = """
mount -t proc proc "$0/proc" && mount -o bind,ro "$0/proc/sys" "$0/proc/sys" && chroot "$0" "$@"
exit
"""


@contextmanager
def prepared(root: Path, *, with_firmware: bool = False) -> Iterator[None]:
    """Gives `root` devices and name servers, but no way to reach this machine's services."""
    everything = mounts.BIND | mounts.RECURSIVE
    with ExitStack() as stack:
        stack.enter_context(mounts.mounted("/dev", root / "dev", flags=everything))
        stack.enter_context(mounts.mounted("tmpfs", root / "run", "tmpfs", options="mode=755"))
        if with_firmware:
            stack.enter_context(mounts.mounted("/sys", root / "sys", flags=everything))
            stack.enter_context(mounts.mounted("/run/udev", root / "run/udev", flags=everything))
        else:
            stack.enter_context(mounts.mounted("sysfs", root / "sys", "sysfs", mounts.READ_ONLY))
        (root / "run/lock").mkdir()
        (root / MARKER.relative_to("/")).touch()
        share_name_servers(root)
        policy = root / "usr/sbin/policy-rc.d"
        if not policy.is_symlink() and read_or_empty(policy) in (b"", _NO_SERVICES.encode()):
            replace_file(policy, _NO_SERVICES, 0o755)
            stack.callback(policy.unlink, missing_ok=True)
        yield


def share_name_servers(root: Path) -> None:
    """A resolver's link into /run leads nowhere while that resolver is not running."""
    link = root / "etc/resolv.conf"
    if link.is_symlink():
        target = os.path.normpath("/etc" / link.readlink())
        if target.startswith("/run/"):
            replace_file(root / target[1:], read_or_empty(Path("/etc/resolv.conf")))


def inside(root: Path, command: Sequence[str]) -> list[str]:
    """The command line that runs `command` in a `prepared` root."""
    if root == Path("/"):
        return list(command)
    namespaces = ["--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"]
    # setpriv ends it with this process, even after kill -9.
    launcher = ["setpriv", "--pdeathsig", "KILL", "unshare", *namespaces]
    return [*launcher, "sh", "-c", _ENTER, str(root), *command]


def variables(extra: Mapping[str, str] = {}) -> dict[str, str]:
    """For programs that may call a hook, which must not wait for the lock that their caller has."""
    kept = {key: value for key, value in os.environ.items() if key != "TMPDIR"}
    return kept | {"PATH": PATH, "BEADM_IS_BUSY": "1", **extra}


def interact(
    root: Path, command: Sequence[str], extra: Mapping[str, str] = {}, output: TextIO | None = None
) -> int:
    """Runs a command on this terminal, and returns its exit status."""
    return subprocess.call(inside(root, command), env=variables(extra), stdout=output)


def run_inside(root: Path, *command: str) -> str:
    """Runs a command that must succeed."""
    return attempt(inside(root, command), variables=variables({"LC_ALL": "C"})).checked(command)
