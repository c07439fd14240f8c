"""The datasets of a new pool."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from beadm.shared import SHARED
from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import MountSpec, PartSpec
from zfscore import names

# These hold what packages install, so a dataset there must go back with the rest of the system.
_OF_THE_SYSTEM = re.compile(
    r"/usr(/(bin|sbin|lib\w*|share|include|local|src)(/.*)?)?|/var(/lib(/(apt|dpkg|dkms|beadm))?)?"
)
_NEVER_APART = re.compile(r"/etc|/(boot|bin|sbin|lib|lib64|dev|proc|sys|run|ROOT)(/.*)?")
_SET_BY_INSTALLER = ("encryption", "keyformat", "keylocation")
ENCRYPTION = {"encryption": "on", "keyformat": "passphrase", "keylocation": "prompt"}


class NewDataset(NamedTuple):
    name: str
    properties: Mapping[str, str]
    # The part of `properties` that the file asks for.
    requested: Mapping[str, str] = {}


def base_of(pool: str, part: PartSpec) -> str:
    """A pool's top dataset cannot be replaced by a restore, so it is no encryption root."""
    return f"{pool}/encrypted" if part.is_encrypted else pool


def plan_datasets(
    pool: str, environment: str, part: PartSpec, elsewhere: set[str], remarks: Remarks
) -> list[NewDataset]:
    """Parents first, without the top dataset. `elsewhere` are the paths that other pools hold."""
    base = base_of(pool, part)
    root = f"{base}/ROOT/{environment}"
    found: dict[str, NewDataset] = {}
    if part.is_encrypted:
        found[base] = NewDataset(base, {**ENCRYPTION, "canmount": "off", "mountpoint": "/"})

    def add(name: str, properties: Mapping[str, str], requested: Mapping[str, str]) -> None:
        for parent in list(names.upwards(name))[1:-1]:
            found.setdefault(parent, NewDataset(parent, {"canmount": "off"}))
        found[name] = NewDataset(name, {**requested, **properties}, requested)

    if part.is_root:
        add(f"{base}/ROOT", {"canmount": "off", "mountpoint": "none"}, {})
        add(f"{base}/usr", {"canmount": "off"}, {})
        for path in SHARED:
            if not any(names.is_within(path, taken) for taken in elsewhere):
                add(base + path, {}, {})
    seen = set(elsewhere)
    for mount in part.mounts:
        name = root if mount.path == "/" else base + mount.path
        if error := _objection(mount, part, seen, name):
            remarks.error(part.line, error)
        elif mount.path == "/":
            add(root, {"canmount": "noauto", "mountpoint": "/"}, mount.properties)
        elif _is_of_the_system(mount):
            remarks.warn(
                part.line, f"{mount.path} holds the system, so it becomes {root}{mount.path}"
            )
            add(root + mount.path, {"canmount": "noauto"}, mount.properties)
        else:
            add(name, {}, mount.properties)
        seen.add(mount.path)
    return [found[name] for name in sorted(found, key=lambda name: name.split("/"))]


def _mounted_at(mount: MountSpec) -> str:
    is_off = mount.properties.get("canmount", "").lower() == "off"
    return "" if is_off else mount.properties.get("mountpoint", mount.path)


def _is_of_the_system(mount: MountSpec) -> bool:
    return bool(_OF_THE_SYSTEM.fullmatch(_mounted_at(mount)))


def _objection(mount: MountSpec, part: PartSpec, seen: set[str], name: str) -> str:
    place = _mounted_at(mount)
    if mount.path in seen:
        return f"{mount.path} is listed twice"
    if not names.is_dataset(name):
        return f"{mount.path[:40]} is too long or too deep for a dataset"
    if keys := [key for key in mount.properties if key in _SET_BY_INSTALLER]:
        return f"{keys[0]} cannot be set on {mount.path}; encrypt with the type ZFS.eli"
    if (mount.path == "/") != (place == "/"):
        return "/ and only / must be mounted at /"
    if _NEVER_APART.fullmatch(place) or names.is_within(mount.path, "/ROOT"):
        return f"{mount.path} cannot be a dataset of its own"
    if _is_of_the_system(mount) and not part.is_root:
        return f"{mount.path} holds the system, so it must be on the same pool as /"
    return ""
