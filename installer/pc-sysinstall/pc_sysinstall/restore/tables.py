"""Making a restored system's tables agree with its new disks."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from zfscore.tables import Fields, Tables, device_path

_VOLUMES = "/dev/zvol/"


def adapt_tables(
    root: Path, renamed: Callable[[str], str], exists: Callable[[str], bool]
) -> Iterator[str]:
    """Yields the mounts whose source is not here. They stay, but no longer hold up a boot."""
    tables, absent = Tables(root), []
    tables.drop_swaps(lambda _: True)

    def adapted(fields: Fields, source: int, name: int) -> Fields:
        fields, device = list(fields), device_path(fields[source])
        is_here = not device or _is_surely_there(device)
        if fields[source].startswith(_VOLUMES) or fields[2:3] == ["zfs"]:
            old = fields[source].removeprefix(_VOLUMES)
            fields[source] = fields[source].removesuffix(old) + renamed(old)
            is_here = exists(re.sub(r"-part\d+$", "", renamed(old)))
        if not is_here:
            absent.append(fields[name])
            fields += ["none"] * (3 - len(fields))
            options = fields[3].split(",") if fields[3:] else []
            fields[3:4] = [",".join(dict.fromkeys([*options, "nofail"]))]
        return fields

    tables.edit("crypttab", lambda fields: adapted(fields, 1, 0))
    # beadm mounts the new ESPs itself.
    tables.edit("fstab", lambda f: None if _is_esp(f) else adapted(f, 0, 1))
    yield from absent


def _is_esp(fields: Fields) -> bool:
    return fields[1] in ("/boot/efi", "/efi") or fields[0].startswith("/boot/efi/")


def _is_surely_there(device: Path) -> bool:
    """A name such as /dev/sdb1 may be anything on this machine."""
    return device.is_relative_to("/dev/disk") and device.exists()
