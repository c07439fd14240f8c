"""What makes the system this one machine: its name, ids and keys."""

import re
import secrets
import shutil
from pathlib import Path

from pc_sysinstall.target import Target
from zfscore.files import read_or_empty

# Every machine that is installed from one archive would share these.
_OF_ANOTHER_MACHINE = (
    *("etc/hostid", "etc/zfs/zpool.cache", "etc/zfs/zfs-list.cache/*", "etc/ssh/ssh_host_*"),
    *(
        "var/lib/dbus/machine-id",
        "var/lib/systemd/random-seed",
        "var/lib/systemd/credential.secret",
    ),
    "var/lib/dkms/mok.*",
)
# A new environment of the same machine keeps these.
_OF_THIS_MACHINE = (
    *("etc/hostname", "etc/hosts", "etc/machine-id", "etc/hostid", "etc/fstab", "etc/crypttab"),
    *("etc/zfs/zpool.cache", "etc/zfs/zfs-list.cache/*", "etc/ssh/ssh_host_*"),
    *("etc/default/grub", "etc/default/grub.d/*", "var/lib/dkms/mok.*"),
)


def start_anew(target: Target) -> None:
    for pattern in _OF_ANOTHER_MACHINE:
        for path in target.root.glob(pattern):
            path.unlink()
    (target.root / "etc/machine-id").unlink(missing_ok=True)
    target.write("etc/machine-id", f"{secrets.token_hex(16)}\n", 0o444)
    set_hostname(target, "debian")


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
