"""Time zone, language and keyboard."""

from pathlib import Path
from typing import NamedTuple

from pc_sysinstall import regions
from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import Config
from pc_sysinstall.target import Target
from zfscore.errors import Problem
from zfscore.files import read_or_empty


class Region(NamedTuple):
    time_zone: str
    locale: str
    key_variant: str


def resolve(config: Config, roots: list[Path], remarks: Remarks) -> Region:
    """Looks each name up in the first of `roots` that has a list of them."""

    def unknown(key: str, value: str, command: str) -> None:
        remarks.error(
            config.line_of(key), f"there is no {key} '{value}'; see: pc-sysinstall {command}"
        )

    zones = {z.lower(): z for z in next(filter(None, map(regions.time_zones, roots)), [])}
    if config.time_zone and zones and config.time_zone.lower() not in zones:
        unknown("timeZone", config.time_zone, "list-tzones")
    locales = next(filter(None, map(regions.locales, roots)), [])
    locale = regions.locale_for(config.language, locales)
    if config.language and locales and not locale:
        unknown("localizeLang", config.language, "query-langs")

    variant = config.key_variant
    if keyboards := next((k for k in map(regions.keyboards, roots) if k.layouts), None):
        for layout in set(config.key_layout.split(",")) - {"", *keyboards.layouts}:
            unknown("localizeKeyLayout", layout, "xkeyboard-layouts")
        if config.key_model not in ("", *keyboards.models):
            unknown("localizeKeyModel", config.key_model, "xkeyboard-models")
        pairs = zip((config.key_layout or "us").split(","), variant.split(","), strict=False)
        if {pair for pair in pairs if pair[1]} - {known[:2] for known in keyboards.variants}:
            remarks.warn(config.line_of("localizeKeyVariant"), "the layout has no such variant")
            variant = ""
    return Region(zones.get(config.time_zone.lower(), ""), locale or "", variant)


def configure_region(target: Target, config: Config) -> None:
    # The installer's own system may have had no lists to check against.
    remarks = Remarks()
    region = resolve(config, [target.root], remarks)
    for number, text in remarks.errors:
        raise Problem(f"line {number}: {text}")

    if region.time_zone:
        zone = regions.canonical_zone(target.root, region.time_zone)
        target.link("etc/localtime", f"/usr/share/zoneinfo/{zone}")
    if not config.uses_ntp and (target.root / "usr/lib/systemd/systemd-timesyncd").exists():
        target.run("systemctl", "disable", "systemd-timesyncd.service")
    if region.locale:
        target.append("etc/locale.gen", f"{region.locale} UTF-8")
        target.run("locale-gen")
    if region.locale or b"LANG=" not in read_or_empty(target.root / "etc/locale.conf"):
        target.write("etc/locale.conf", f"LANG={region.locale or 'C.UTF-8'}\n")
    if config.key_layout or config.key_model or region.key_variant:
        settings = {
            "XKBMODEL": config.key_model or "pc105",
            "XKBLAYOUT": config.key_layout or "us",
            "XKBVARIANT": region.key_variant,
        }
        target.write("etc/default/keyboard", "".join(f'{k}="{v}"\n' for k, v in settings.items()))
        # A passphrase is typed before the root is mounted.
        target.write("etc/initramfs-tools/conf.d/keymap", "KEYMAP=y\n")
