"""The time zones, languages and keyboards that a system knows, if it has lists of them."""

import re
from pathlib import Path
from typing import NamedTuple

from zfscore.files import read_or_empty


class Keyboards(NamedTuple):
    # Descriptions by name.
    models: dict[str, str]
    layouts: dict[str, str]
    # Each is a layout, a variant of it, and a description.
    variants: list[tuple[str, str, str]]


def _text(root: Path, path: str) -> str:
    return read_or_empty(root / path).decode(errors="replace")


def time_zones(root: Path) -> list[str]:
    """From the source of the compiled zones, where Z defines one and L names an alias."""
    return sorted(
        re.findall(r"(?m)^(?:Z|L \S+) (\S+)", _text(root, "usr/share/zoneinfo/tzdata.zi"))
    )


def canonical_zone(root: Path, zone: str) -> str:
    """Debian installs old aliases, such as US/Eastern, only with tzdata-legacy."""
    alias = re.search(
        rf"(?m)^L (\S+) {re.escape(zone)}$", _text(root, "usr/share/zoneinfo/tzdata.zi")
    )
    return alias[1] if alias and not (root / "usr/share/zoneinfo" / zone).exists() else zone


def locales(root: Path) -> list[str]:
    return re.findall(r"(?m)^(\S+) UTF-8$", _text(root, "usr/share/i18n/SUPPORTED"))


def locale_for(language: str, known: list[str]) -> str | None:
    """Takes `ru`, `pt_BR` or `de_DE.UTF-8`."""
    wanted = re.sub(r"\.utf-?8", "", language.lower()).replace("-", "_")
    names = {name.lower().replace(".utf-8", ""): name for name in known}
    homeland = {"en": "us", "zh": "cn", "sv": "se", "el": "gr", "ca": "es", "ar": "sa"}.get(
        wanted, wanted
    )
    spoken_in = (name for name in names if name.startswith(f"{wanted}_"))
    return next(
        (names[n] for n in (wanted, f"{wanted}_{homeland}", *spoken_in) if n in names), None
    )


def keyboards(root: Path) -> Keyboards:
    parts = re.split(r"(?m)^! (\w+)$", _text(root, "usr/share/X11/xkb/rules/base.lst"))
    sections = {
        name: re.findall(r"(?m)^ +(\S+) +(.*)$", body)
        for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }
    described = ((name, text.partition(": ")) for name, text in sections.get("variant", []))
    variants = [(layout, name, text) for name, (layout, _, text) in described]
    return Keyboards(dict(sections.get("model", [])), dict(sections.get("layout", [])), variants)
