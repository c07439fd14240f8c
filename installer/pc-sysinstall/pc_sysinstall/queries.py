"""The subcommands by which a front end learns about the machine."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from pc_sysinstall import regions
from zfscore import disks, mounts, pools
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.files import read_or_empty
from zfscore.partitions import MIB
from zfscore.terminal import echo_json, json_option, printable, require_root

_ROOT = Path("/")
_SYSIDS = {disks.BIOS_BOOT: "bios-boot", disks.ESP: "efi", disks.SWAP: "swap", disks.ZFS: "zfs"}
# SMBIOS: portable, laptop, notebook, sub-notebook, tablet, convertible, detachable.
_PORTABLE = {"8", "9", "10", "14", "30", "31", "32"}


def _report(as_json: bool, facts: Mapping[str, object], form: str) -> None:
    if as_json:
        echo_json(facts)
    elif facts:
        click.echo(printable("\n".join(form.format(*item) for item in facts.items())))


def _list(as_json: bool, items: Iterable[str]) -> None:
    if as_json:
        echo_json(list(items))
    else:
        _report(False, dict.fromkeys(items), "{0}")


def _sysfs(path: str) -> str:
    return read_or_empty(Path("/sys", path)).decode(errors="replace").strip()


def _disk(name: str) -> BlockDevice:
    path = os.path.realpath(Path("/dev", name))
    for disk in disks.list_disks():
        if disk.path == path:
            return disk
    raise Problem(f"There is no disk {name}", try_next="See: pc-sysinstall disk-list")


@click.command("disk-list")
@click.option("-c", "optical", is_flag=True, help="Optical drives too.")
@click.option("-m", "memory", is_flag=True, help="Memory and loop disks too.")
@click.option("-v", is_flag=True, expose_value=False, help="Accepted; does nothing.")
@json_option
def disk_list(optical: bool, memory: bool, as_json: bool) -> None:
    """List the disks, USB last."""

    def is_wanted(disk: BlockDevice) -> bool:
        if disk.kind == "loop" or disk.name.startswith(("ram", "zram")):
            return memory
        return optical if disk.kind == "rom" else not disk.name.startswith(("zd", "fd"))

    found = sorted(filter(is_wanted, disks.list_disks()), key=lambda disk: disk.transport == "usb")
    _report(as_json, {disk.name: disk.description for disk in found}, "{}: {}")


@click.command("disk-info")
@json_option
@click.argument("disk")
def disk_info(as_json: bool, disk: str) -> None:
    """Show a disk's geometry, size in MB and partition scheme."""
    found = _disk(disk)
    geometry = {
        "cylinders": found.size // found.logical_sector // (255 * 63),
        "heads": 255,
        "sectors": 63,
    }
    _report(as_json, {**geometry, "size": found.size // MIB, "type": _scheme(found)}, "{}={}")


def _scheme(disk: BlockDevice) -> str:
    return {"gpt": "GPT", "dos": "MBR"}.get(disk.table, disk.table)


@click.command("disk-part")
@json_option
@click.argument("disk")
def disk_part(as_json: bool, disk: str) -> None:
    """Show a disk's partitions and free space."""
    found = _disk(disk)
    facts: dict[str, object] = {f"{found.name}-format": _scheme(found)} if found.table else {}
    parts = [child for child in found.children if child.kind == "part"]
    for part in parts:
        facts |= {
            f"{part.name}-sysid": _SYSIDS.get(part.partition_type, part.partition_type),
            f"{part.name}-label": part.partition_label or part.label or part.content,
            f"{part.name}-blockstart": part.start * 512 // found.logical_sector,
            f"{part.name}-blocksize": part.size // found.logical_sector,
            f"{part.name}-sizemb": part.size // MIB,
        }
    free = found.size - sum(part.size for part in parts)
    facts |= {
        f"{found.name}-freemb": free // MIB,
        f"{found.name}-freeblocks": free // found.logical_sector,
    }
    _report(as_json, facts, "{}: {}")


@click.command("list-zpools")
@json_option
def list_zpools(as_json: bool) -> None:
    """List the pools that could be imported."""
    require_root()
    _list(as_json, (pool.name for pool in pools.importable_pools()))


@click.command("sys-mem")
@json_option
def sys_mem(as_json: bool) -> None:
    """Show the memory in MB."""
    _report(
        as_json, {"memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MIB}, "{1}"
    )


@click.command("detect-nics")
@json_option
def detect_nics(as_json: bool) -> None:
    """List the network interfaces."""
    drivers = sorted(Path("/sys/class/net").glob("*/device/driver"))
    found = {
        name: f"{driver.resolve().name} {_sysfs(f'class/net/{name}/address')}"
        for driver in drivers
        if (name := driver.parents[1].name)
    }
    _report(as_json, found, "{}: <{}>")


@click.command("detect-laptop")
@json_option
def detect_laptop(as_json: bool) -> None:
    """Say whether this is a laptop."""
    is_portable = _sysfs("class/dmi/id/chassis_type") in _PORTABLE
    _report(as_json, {"laptop": "YES" if is_portable else "NO"}, "{}: {}")


@click.command("detect-emulation")
@json_option
def detect_emulation(as_json: bool) -> None:
    """Say whether this is VirtualBox or VMware."""
    found = re.search("VIRTUALBOX|VMWARE", _sysfs("class/dmi/id/product_name").upper())
    _report(as_json, {"emulation": found[0] if found else "NO"}, "{}: {}")


def _needs(found: object, package: str) -> None:
    if not found:
        raise Problem("This system has no such list", try_next=f"Run: apt install {package}")


@click.command("list-tzones")
@json_option
def list_tzones(as_json: bool) -> None:
    """List the values of timeZone."""
    _needs(zones := regions.time_zones(_ROOT), "tzdata")
    _list(as_json, zones)


@click.command("query-langs")
@json_option
def query_langs(as_json: bool) -> None:
    """List the values of localizeLang."""
    _needs(locales := regions.locales(_ROOT), "locales")
    _list(as_json, (locale.replace(".UTF-8", "") for locale in locales))


def _keyboards() -> regions.Keyboards:
    _needs((keyboards := regions.keyboards(_ROOT)).layouts, "xkb-data")
    return keyboards


@click.command("xkeyboard-layouts")
@json_option
def xkeyboard_layouts(as_json: bool) -> None:
    """List the values of localizeKeyLayout."""
    _report(as_json, _keyboards().layouts, "{} {}")


@click.command("xkeyboard-models")
@json_option
def xkeyboard_models(as_json: bool) -> None:
    """List the values of localizeKeyModel."""
    _report(as_json, _keyboards().models, "{} {}")


@click.command("xkeyboard-variants")
@json_option
def xkeyboard_variants(as_json: bool) -> None:
    """List the values of localizeKeyVariant, each with its layout."""
    _report(
        as_json,
        {f"{name} {layout}": text for layout, name, text in _keyboards().variants},
        "{}: {}",
    )


@click.command("list-config")
@json_option
def list_config(as_json: bool) -> None:
    """Show what this installer installs, and how this machine has booted."""
    from beadm.boot import firmware
    from pc_sysinstall.sources import SUITE

    kind = "UEFI" if firmware.is_uefi() else "BIOS"
    facts = {"branch": SUITE, "arch": "amd64", "firmware": kind}
    _report(as_json, facts | {"secureboot": "YES" if firmware.is_secure_boot() else "NO"}, "{}={}")


@click.command("test-netup")
def test_netup() -> None:
    """Exit with 0 if this machine has a default route."""
    from beadm.trial.health import has_default_route

    if not has_default_route():
        raise Problem("The network is down", "There is no default route.")
    click.echo("The network is up")


@click.command("test-live")
def test_live() -> None:
    """Exit with 0 if this is a live medium."""
    if not any(m.path == "/" and m.kind in ("overlay", "tmpfs") for m in mounts.read_mounts()):
        raise Problem("This is an installed system")
    click.echo("This is a live medium")


@click.command("setup-ssh-keys")
@click.argument("user")
@click.argument("host")
@click.argument("port", type=click.IntRange(1, 65535))
def setup_ssh_keys(user: str, host: str, port: int) -> None:
    """Let this machine log in to a backup server without a password."""
    from lpreserver.cli.root import run as lpreserver

    raise click.exceptions.Exit(lpreserver(["replicate", "keyexchange", host, user, str(port)]))
