"""Putting the hooks into an environment."""

import os
from importlib import resources
from pathlib import Path

from beadm import chroot
from beadm.trial import health
from zfscore.files import ensure_file, read_or_empty

_UNITS = "etc/systemd/system"
_INITRAMFS = "etc/initramfs-tools"
# Where each of `files` goes. Kernel hooks run in the order of their names.
_PLACES = {
    "usr/libexec/beadm/hook": "hook",
    "usr/libexec/beadm/guard-functions": "guard-functions",
    "etc/kernel/postinst.d/zz-beadm": "kernel-hook",
    "etc/kernel/postrm.d/zz-beadm": "kernel-hook",
    "etc/initramfs/post-update.d/beadm": "kernel-hook",
    "etc/apt/apt.conf.d/50beadm": "apt.conf",
    "etc/dpkg/dpkg.cfg.d/beadm": "dpkg.cfg",
    f"{_INITRAMFS}/hooks/beadm": "initramfs-hook",
    f"{_INITRAMFS}/scripts/init-top/beadm": "initramfs-stage",
    f"{_INITRAMFS}/scripts/init-premount/beadm": "initramfs-stage",
    f"{_INITRAMFS}/scripts/init-bottom/beadm": "initramfs-stage",
    f"{_UNITS}/beadm-boot.service": "beadm-boot.service",
    f"{_UNITS}/beadm-trial.service": "beadm-trial.service",
    f"{_UNITS}/beadm-additions.service": "beadm-additions.service",
    f"{_UNITS}/zfs-mount.service.d/beadm.conf": "zfs-mount.conf",
    "usr/sbin/update-grub": "update-grub",
    "usr/sbin/grub-install": "grub-install",
}
# The packages' own versions of these move to NAME.distrib.
_DIVERTED = ("usr/sbin/update-grub", "usr/sbin/grub-install")
_WANTED = (
    ("multi-user.target", "beadm-boot.service"),
    ("sysinit.target", "beadm-trial.service"),
    ("emergency.target", "beadm-trial.service"),
    ("sysinit.target", "beadm-additions.service"),
)


def _content(name: str) -> bytes:
    return (resources.files(__package__) / "files" / name).read_bytes()


def has_beadm(root: Path) -> bool:
    """/usr/local may be a shared dataset, which only the running system has mounted."""
    roots = [root, *([Path("/")] if os.path.ismount("/usr/local") else [])]
    places = (r / folder[1:] / "beadm" for r in roots for folder in chroot.PATH.split(":"))
    return any(map(os.path.lexists, places))


def missing(root: Path) -> list[str]:
    links = [f"{_UNITS}/{target}.wants/{unit}" for target, unit in _WANTED]
    return [p for p in [*_PLACES, *links] if not os.path.lexists(root / p)] + [
        place for place in _DIVERTED if b"beadm" not in read_or_empty(root / place)
    ]


def install(root: Path) -> None:
    """`root` is / or a prepared chroot. Its initrds must be rebuilt afterwards."""
    for place in _DIVERTED:
        chroot.run_inside(root, "dpkg-divert", "--local", "--rename", "--add", f"/{place}")
    for place, name in _PLACES.items():
        content = _content(name)
        ensure_file(root / place, content, 0o755 if content.startswith(b"#!") else 0o644)
    for target, unit in _WANTED:
        link = root / _UNITS / f"{target}.wants" / unit
        link.parent.mkdir(exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(f"../{unit}")
    (root / health.CHECKS).mkdir(parents=True, exist_ok=True)


def rebuild_initrd(root: Path, version: str) -> None:
    chroot.run_inside(root, "update-initramfs", "-c", "-k", version)
