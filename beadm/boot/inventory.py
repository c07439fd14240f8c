"""Finding an environment's kernels, and proving that they can boot."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from beadm.boot import initrd, settings
from beadm.records import Blob, Inventory, Kernel
from zfscore.files import read_or_empty

# An inventory must fit in one ZFS property.
_MOST_KERNELS = 8
_VERSION = re.compile(r"\d[A-Za-z0-9.+_~-]{0,63}(?<!\.old)(?<!\.bak)(?<!\.sig)")


def paths(root: Path, version: str) -> tuple[Path, Path]:
    return root / f"boot/vmlinuz-{version}", root / f"boot/initrd.img-{version}"


def versions(root: Path) -> list[str]:
    return newest_first(path.name.removeprefix("vmlinuz-") for path in root.glob("boot/vmlinuz-*"))


def take(root: Path, known: Inventory | None, *, reread_settings: bool = False) -> Inventory:
    """What `known` says of files that have not changed is believed."""
    known = known or Inventory()
    unchanged = {(kernel.version, kernel.stamp): kernel for kernel in known.kernels}
    kernels = []
    for version in versions(root):
        stamp = _stamp([*paths(root, version), _modules(root, version)])
        kernels.append(unchanged.get((version, stamp)) or _examine(root, version, stamp))

    stamp = _stamp(settings.files(root))
    if stamp == known.settings_stamp and not known.fault and not reread_settings:
        return known._replace(kernels=tuple(kernels))
    try:
        return Inventory(tuple(kernels), settings.read(root), stamp)
    except settings.Unreadable as error:
        return Inventory(tuple(kernels), fault=f"its /etc/default/grub cannot be read: {error}")


def newest_first(names: Iterable[str]) -> list[str]:
    def numbers_as_numbers(version: str) -> list[tuple[int, int, str]]:
        # A release candidate precedes its release.
        parts = re.findall(r"(\d+)|([-~]rc)|(\D)", version)
        return [(1, int(n), "") if n else (-1 if rc else 0, 0, text) for n, rc, text in parts]

    proper = (v for v in names if _VERSION.fullmatch(v) and ".dpkg-" not in v)
    return sorted(proper, key=numbers_as_numbers, reverse=True)[:_MOST_KERNELS]


def digest_of(path: Path) -> Blob:
    with path.open("rb") as file:
        return Blob(hashlib.file_digest(file, "sha256").hexdigest(), file.tell())


def _modules(root: Path, version: str) -> Path:
    return root / f"lib/modules/{version}/kernel"


def _stamp(files: Iterable[Path]) -> str:
    # A clone keeps all three, and no program can set the last.
    facts = [
        (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f in files if f.exists() for s in [f.stat()]
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _examine(root: Path, version: str, stamp: str) -> Kernel:
    image, ramdisk = paths(root, version)
    if not _is_intact(root, version, read_or_empty(image)):
        return Kernel(version, stamp, fault="is damaged")
    if not _modules(root, version).exists():
        return Kernel(version, stamp, fault="has no modules")
    if not ramdisk.exists():
        return Kernel(version, stamp, fault="has no initrd")
    return Kernel(
        version, stamp, digest_of(image), digest_of(ramdisk), *initrd.examine(ramdisk, version)
    )


def _is_intact(root: Path, version: str, image: bytes) -> bool:
    """A damaged kernel halts before anything could restart the machine."""
    # The x86 boot protocol's header gives the setup's size in sectors, the rest's in paragraphs.
    if image[0x202:0x206] != b"HdrS":
        return False
    if len(image) < (image[0x1F1] + 1) * 512 + int.from_bytes(image[0x1F4:0x1F8], "little") * 16:
        return False
    listed = read_or_empty(root / f"var/lib/dpkg/info/linux-image-{version}.md5sums")
    packaged = re.search(rb"(?m)^(\w+)  boot/vmlinuz-", listed)
    return not packaged or packaged[1].decode() == hashlib.md5(image).hexdigest()
