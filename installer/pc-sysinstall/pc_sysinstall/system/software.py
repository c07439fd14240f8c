"""The packages that a system needs, and this suite itself."""

import shutil
from importlib import metadata, resources

from beadm import packages
from beadm.boot import loader
from pc_sysinstall.config.model import Config
from pc_sysinstall.target import Target
from zfscore.shell import attempt

_ALWAYS = (
    *("zfs-dkms", "zfsutils-linux", "zfs-initramfs", "zfs-zed", "initramfs-tools", "zstd"),
    *(*loader.EFI_PACKAGES, *loader.BIOS_PACKAGES, "efibootmgr", "mokutil", "dosfstools", "fdisk"),
    *("console-setup", "cron", "dbus", "iproute2", "locales", "openssh-client", "sudo", "tzdata"),
    *("libpam-systemd", "systemd-cryptsetup", "systemd-sysv", "udev"),
    *("python3", "python3-click", "python3-lz4", "python3-tomlkit", "python3-tqdm"),
    "python3-prometheus-client",
)
_FOR_HARDWARE = (
    *("amd64-microcode", "intel-microcode", "firmware-linux", "firmware-atheros"),
    *("firmware-iwlwifi", "firmware-realtek"),
)
# It takes over /etc/resolv.conf, so it comes after all downloads.
_RESOLVER = "systemd-resolved"
_DISTRIBUTION = "zfs-lifeboat"
_PACKAGES = (
    "zfscore",
    "beadm",
    "beadm_theme",
    "lpreserver",
    "pc_sysinstall",
    "zfs_throttle",
    "zfs_throttle_patches",
)
# Outside Python's own folders, so that it survives an upgrade to the next Python.
_HOME = "usr/local/lib/lifeboat"
_RESTORE_CRON_FILE = """\
# A boot environment from before the first schedule has no /etc/cron.d/lpreserver yet.
@reboot root [ -e /etc/cron.d/lpreserver ] || [ ! -e /etc/lpreserver/config.toml ] || \
/usr/local/bin/lpreserver run-due
"""


def missing_packages(config: Config, installed: set[str], *, is_virtual: bool) -> list[str]:
    wanted = [*_ALWAYS, *config.packages, *([] if is_virtual else _FOR_HARDWARE)]
    have = installed | set(config.packages)
    kernels = [name for name in have if name.startswith("linux-image-") and not name[12].isdigit()]
    if not any(name.startswith("linux-image-") for name in have):
        kernels = ["linux-image-amd64"]
    # Without its headers, the next kernel would get no zfs module.
    wanted += kernels + [name.replace("-image-", "-headers-") for name in kernels]
    if config.uses_ntp and not have & {"chrony", "ntpsec", "openntpd"}:
        wanted.append("systemd-timesyncd")
    if not leaves_network_to_manager(config, have):
        wanted.append(_RESOLVER)
    return sorted(set(wanted) - installed)


def leaves_network_to_manager(config: Config, installed: set[str]) -> bool:
    return "network-manager" in installed and not config.network.addresses


def is_virtual_machine() -> bool:
    return "hypervisor" in attempt(["lscpu"]).output.split()


def install_packages(target: Target, config: Config) -> None:
    installed = set(packages.installed(target.root))
    missing = missing_packages(config, installed, is_virtual=is_virtual_machine())
    if not missing:
        return
    target.log.step(f"Installing {len(missing)} packages; building the zfs module takes minutes")
    target.run("apt-get", "update", "--error-on=any")
    needed = [name for name in missing if name not in (*config.packages, _RESOLVER)]
    chosen = [name for name in missing if name in config.packages and name != _RESOLVER]
    # The user's packages get what they recommend, as they would from apt.
    for names, options in [(needed, ["--no-install-recommends"]), (chosen, [])]:
        if names:
            target.run("apt-get", "install", "--yes", *options, *names)
    if _RESOLVER in missing and not leaves_network_to_manager(
        config, set(packages.installed(target.root))
    ):
        target.run("apt-get", "install", "--yes", "--no-install-recommends", _RESOLVER)
    target.run("apt-get", "clean")


def install_suite(target: Target) -> None:
    home, distribution = target.root / _HOME, metadata.distribution(_DISTRIBUTION)
    shutil.rmtree(home, ignore_errors=True)
    for package in _PACKAGES:
        with resources.as_file(resources.files(package)) as source:
            shutil.copytree(source, home / package, ignore=shutil.ignore_patterns("__pycache__"))
    about = f"{_HOME}/zfs_lifeboat-{distribution.version}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        target.write(f"{about}/{name}", distribution.read_text(name) or "")
    target.write("usr/lib/python3/dist-packages/lifeboat.pth", f"/{_HOME}\n")
    for script in distribution.entry_points.select(group="console_scripts"):
        launcher = (
            f"#!/usr/bin/python3\nfrom {script.module} import {script.attr}\n\n{script.attr}()\n"
        )
        target.write(f"usr/local/bin/{script.name}", launcher, 0o755)
    target.write("etc/cron.d/lpreserver-restore", _RESTORE_CRON_FILE)
    target.run("python3", "-m", "compileall", "-q", f"/{_HOME}")
