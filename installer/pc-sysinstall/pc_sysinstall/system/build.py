"""From an empty, mounted root to a configured system. Only the boot menu is left to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beadm import chroot, packages
from beadm.observe import kernel_argument
from beadm.setup import write_hostid
from pc_sysinstall.config.model import Config
from pc_sysinstall.sources import Provider
from pc_sysinstall.system import accounts, identity, module_key, network, region, software
from pc_sysinstall.system.commands import run_commands
from pc_sysinstall.target import Target
from zfscore.files import read_or_empty

_GRUB_SETTINGS = """\
# Run update-grub after a change.
GRUB_TIMEOUT=5
GRUB_CMDLINE_LINUX_DEFAULT="quiet"
GRUB_CMDLINE_LINUX="{console}"
"""


@contextmanager
def built(
    target: Target, config: Config, source: Provider, previous: Path | None = None
) -> Iterator[None]:
    """`previous` is the root of the system that this one succeeds on the same machine."""
    run_commands(target, config, "PreExtract")
    target.log.step("Unpacking the system")
    source.unpack(target.root, target.log)
    identity.start_anew(target)
    # Before the packages, or zfsutils-linux invents one.
    write_hostid(target.root)
    if previous:
        identity.take_over(target, previous)
        accounts.inherit_ids(target, Target(previous, target.log))
    if config.hostname:
        identity.set_hostname(target, config.hostname)
    if not (target.root / "etc/resolv.conf").is_symlink():
        target.write("etc/resolv.conf", read_or_empty(Path("/etc/resolv.conf")))
    # The initramfs would otherwise look for the swap space of the installer's own system.
    target.write("etc/initramfs-tools/conf.d/resume", "RESUME=none\n")

    with chroot.prepared(target.root, with_firmware=config.mode == "fresh"):
        with source.reachable_from(target.root):
            module_key.sign_prebuilt_modules(target)
            run_commands(target, config, "PrePkg")
            software.install_packages(target, config)
        target.log.step("Configuring the system")
        software.install_suite(target)
        identity.make_host_keys(target)
        region.configure_region(target, config)
        accounts.create_accounts(target, config)
        if not software.leaves_network_to_manager(config, set(packages.installed(target.root))):
            network.configure_network(target, config.network)
        chroot.share_name_servers(target.root)
        if not (target.root / "etc/default/grub").exists():
            target.write("etc/default/grub", _GRUB_SETTINGS.format(console=_serial_console()))
        yield


def _serial_console() -> str:
    """Whoever installs over a serial line will want to boot over it."""
    console = kernel_argument("console") or ""
    return f"console={console}" if re.fullmatch(r"ttyS\d(,\w+)?", console) else ""
