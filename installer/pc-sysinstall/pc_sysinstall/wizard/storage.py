"""The questions about disks, pool and datasets."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from beadm.shared import SHARED
from pc_sysinstall.config.disks import parse_mounts
from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import PartSpec
from pc_sysinstall.config.parse import POOL
from pc_sysinstall.config.values import matching
from pc_sysinstall.plan.datasets import plan_datasets
from pc_sysinstall.wizard.asking import ask, choose, heading, position, say, show
from pc_sysinstall.wizard.shapes import shapes_for
from zfscore import disks, pools
from zfscore.disks import BlockDevice
from zfscore.errors import Problem
from zfscore.partitions import BOOT_PARTITIONS, MIB, TABLE_MIB, contents
from zfscore.terminal import size_text

Mounts = dict[str, dict[str, str]]
_RESERVED_MIB = TABLE_MIB + sum(partition.size_mib for partition in BOOT_PARTITIONS)


class Pool(NamedTuple):
    name: str
    first_disk: str
    vdevs: str
    swap_mib: int

    def lines(self, mounts: str = "/", passphrase: str = "") -> Iterator[str]:
        yield from (f"zpoolName={self.name}", f"disk0={self.first_disk}")
        yield from ("partition=all", "commitDiskPart")
        yield f"disk0-part=ZFS{'.eli' * bool(passphrase)} 0 {mounts}{self.vdevs}"
        if passphrase:
            yield f"encpass={passphrase}"
        if self.swap_mib:
            yield f"disk0-part=SWAP {self.swap_mib} none"
        yield "commitDiskLabel"


def ask_pool(name: str) -> Pool:
    chosen = _ask_disks()
    size = matching(r"\d{1,7}", "a number of MiB")
    swap = int(ask("Swap on each disk, in MiB", size, "2048"))
    sizes = [max(0, disk.size // MIB - _RESERVED_MIB - swap) for disk in chosen]
    heading("Pool")
    shapes, form = shapes_for(len(chosen)), "{:<15} {:>10}  {:<13} {}"
    say("      " + form.format("Shape", "Usable", "Can lose", "Recommended disks"))
    rows = [
        form.format(s.title, size_text(s.usable_mib(sizes) * MIB), s.survives, s.recommended)
        for s in shapes
    ]
    shape = shapes[choose("Shape", rows)]
    paths = [disks.stable_path(disk.path) for disk in chosen]
    return Pool(ask("Pool name", POOL, name), paths[0], shape.vdevs(paths), swap)


def _ask_disks() -> list[BlockDevice]:
    members = pools.pool_members()
    free = [
        disk
        for disk in disks.list_disks()
        if disk.kind == "disk"
        and disk.size > _RESERVED_MIB * MIB
        and not disk.name.startswith(("zd", "zram"))
        and not disks.why_in_use(disk, members)
    ]
    if not free:
        raise Problem("There is no free disk", try_next="See what uses them with: lsblk")
    heading("Disks")
    show(
        [
            f"{d.name:<8} {size_text(d.size):>10}  {d.description}: {contents(d) or 'blank'}"
            for d in free
        ]
    )

    def picked(typed: str) -> list[BlockDevice]:
        by_name = {disk.name: disk for disk in free}
        words = typed.replace(",", " ").replace("/dev/", "").split() or [""]
        found = [by_name.get(word) or free[position(word, len(free))] for word in words]
        return list(dict.fromkeys(found))

    return ask("Disks to erase, such as 1 2", picked)


def ask_datasets(pool: str) -> str:
    """Returns the MOUNTS of a partition line."""
    mounts: Mounts = {"/": {}}
    heading("Datasets")
    say("/ is the boot environment. The others are shared, and never go back with it.")
    say("Add or change one like this:  /opt compression=zstd quota=20G")
    say("Take your change back with:   remove /opt")
    while True:
        for path in sorted({*SHARED, *mounts}):
            settings = [f"{key}={value}" for key, value in mounts.get(path, {}).items()]
            say(" ".join([f"  {path}", *settings]))
        changed = ask("Dataset, or nothing to go on", partial(edited, pool, mounts), "")
        if changed is None:
            return _written(mounts)
        mounts = changed


def edited(pool: str, mounts: Mounts, typed: str) -> Mounts | None:
    match shlex.split(typed):
        case []:
            return None
        case ["remove", path] if path in mounts:
            return {"/": {}} | {key: value for key, value in mounts.items() if key != path}
        case ["remove", *_]:
            raise ValueError("Only what you have added or changed can be removed.")
        case [path, *settings]:
            path = path.rstrip("/") or "/"
            if any(c in word for word in (path, *settings) for c in "|()") or "," in path:
                raise ValueError("The characters | ( and ) cannot be used, nor a comma in a path.")
            pairs = (setting.partition("=") for setting in settings)
            changed = mounts | {path: mounts.get(path, {}) | {k.lower(): v for k, _, v in pairs}}
    remarks = Remarks()
    part = PartSpec(0, False, False, 0, tuple(parse_mounts(_written(changed))))
    plan_datasets(pool, "default", part, set(), remarks)
    for _, error in remarks.errors:
        raise ValueError(error)
    return changed


def _written(mounts: Mounts) -> str:
    joined = {path: "|".join(f"{k}={v}" for k, v in own.items()) for path, own in mounts.items()}
    return ",".join(f"{path}({text})" if text else path for path, text in joined.items())
