"""What makes the system this one machine: its name, ids and keys."""

import re
import secrets
import shutil
from pathlib import Path

from pc_sysinstall.target import Target
from zfscore.files import read_or_empty

_IDENTITY = (
    *("etc/machine-id", "etc/ssh/ssh_host_*", "var/lib/dbus/machine-id"),
    *("var/lib/systemd/random-seed", "var/lib/systemd/credential.secret"),
)
# Every machine that is installed from one archive would share these too.
_OF_THE_ARCHIVE = (
    "etc/hostid",
    "etc/zfs/zpool.cache",
    "etc/zfs/zfs-list.cache/*",
    "var/lib/dkms/mok.*",
)
# A new environment of the same machine keeps these.
_OF_THIS_MACHINE = (
    *("etc/hostname", "etc/hosts", "etc/machine-id", "etc/hostid", "etc/fstab", "etc/crypttab"),
    *("etc/zfs/zpool.cache", "etc/zfs/zfs-list.cache/*", "etc/ssh/ssh_host_*"),
    *("etc/default/grub", "etc/default/grub.d/*", "var/lib/dkms/mok.*"),
)


def start_anew(target: Target) -> None:
    target.remove(*_OF_THE_ARCHIVE)
    become(target, "debian", secrets.token_hex(16))


def become(target: Target, hostname: str, machine_id: str) -> None:
    """It is left without SSH host keys."""
    target.remove(*_IDENTITY)
    target.write("etc/machine-id", f"{machine_id}\n", 0o444)
    set_hostname(target, hostname)


def take_over(target: Target, previous: Path) -> None:
    for path in (p for pattern in _OF_THIS_MACHINE for p in previous.glob(pattern) if p.is_file()):
        copy = target.root / path.relative_to(previous)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy2(path, copy)


def set_hostname(target: Target, hostname: str) -> None:
    short = hostname.partition(".")[0]
    target.write("etc/hostname", f"{short}\n")
    hosts = read_or_empty(target.root / "etc/hosts").decode(errors="replace")
    hosts = hosts or "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
    others = re.sub(r"(?m)^127\.0\.1\.1\s.*\n?", "", hosts).rstrip("\n")
    target.write(
        "etc/hosts", f"{others}\n127.0.1.1\t{' '.join(dict.fromkeys([hostname, short]))}\n"
    )


def make_host_keys(target: Target) -> None:
    if (target.root / "usr/sbin/sshd").exists():
        target.run("ssh-keygen", "-A")
