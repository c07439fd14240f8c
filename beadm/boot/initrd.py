"""Looking inside an initrd. Its build succeeds even when the result cannot mount the pool."""

import gzip
import lzma
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from zfscore import mounts
from zfscore.listing import rows
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, attempt, run

# Debian copies all of /etc/zfs into an initrd, which is why guides put keys there.
_LIKE_A_KEY = re.compile(r"etc/zfs/.*|.*\.key|(.*/)?\.?keys?/.*")
_NO_KEY = re.compile(
    r"etc/zfs/((zfs-list\.cache|zed\.d|zpool\.d|compatibility\.d|exports\.d)/.*"
    r"|zfs-functions|zpool\.cache|vdev_id\.conf|initramfs-tools-load-key(\.d/.*)?)"
)
_LONGEST_KEY = 513


class Findings(NamedTuple):
    zfs_release: str = ""
    is_guarded: bool = False
    fault: str = ""


def examine(initrd: Path, kernel_version: str) -> Findings:
    # In memory, so that a key inside it touches no disk.
    with scratch_folder() as folder, mounts.mounted("tmpfs", folder, "tmpfs", options="mode=700"):
        if attempt(["unmkinitramfs", str(initrd), str(folder)]).status:
            return Findings(fault="has a damaged initrd")
        # Some releases of unmkinitramfs give each of the joined archives its own folder.
        files = {
            re.sub(r"^(early\d*|main)/", "", str(path.relative_to(folder))): path
            for path in folder.rglob("*")
            if not path.is_symlink() and path.is_file()
        }
        sizes = {name: path.stat().st_size for name, path in files.items()}
        if keys := key_files(sizes, _key_locations()):
            return Findings(
                fault=f"has the key /{keys[0]} in its initrd, and an ESP is not encrypted"
            )
        if "init" not in files or "scripts/zfs" not in files:
            return Findings(fault="has an initrd that was not built with zfs-initramfs")
        pattern = re.compile(rf".*/modules/{re.escape(kernel_version)}/.*/zfs\.ko(\.\w+)?")
        module = next((path for name, path in files.items() if pattern.fullmatch(name)), None)
        if not module:
            return Findings(fault="has no zfs module in its initrd")
        return Findings(_release(module), "scripts/init-top/beadm" in files)


def key_files(sizes: Mapping[str, int], key_locations: Collection[str]) -> list[str]:
    """Goes by looks too: an old initrd keeps its key after `keylocation` has changed."""
    has_keys = any(location != "none" for location in key_locations)
    small = {name for name, size in sizes.items() if has_keys and 8 <= size <= _LONGEST_KEY}
    return sorted(
        name
        for name in sizes
        if f"file:///{name}" in key_locations
        or name.startswith("cryptroot/keyfiles/")
        or (name in small and _LIKE_A_KEY.fullmatch(name) and not _NO_KEY.fullmatch(name))
    )


def _key_locations() -> set[str]:
    output = run(LOCAL, "zfs", "list", "-H", "-t", "filesystem,volume", "-o", "keylocation")
    return {location for (location,) in rows(output, 1)}


def _release(module: Path) -> str:
    if module.suffix == ".zst":
        run(LOCAL, "zstd", "--decompress", "--quiet", str(module))
        module = module.with_suffix("")
    unpack = {".xz": lzma.decompress, ".gz": gzip.decompress}.get(module.suffix, bytes)
    found = re.search(rb"\0version=(\d+\.\d+)", unpack(module.read_bytes()))
    return found[1].decode() if found else ""
