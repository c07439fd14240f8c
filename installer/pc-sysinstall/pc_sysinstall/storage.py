"""Carrying out a layout: partitions, pools, datasets, and mounting them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from pc_sysinstall.plan.layout import Layout, PoolPlan, Slot
from zfscore import disks, libzfs, mount_cache, mounts, partitions
from zfscore.errors import Problem
from zfscore.files import replace_file
from zfscore.listing import list_tree
from zfscore.locks import run_folder
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, feed, options, run
from zfscore.tables import Tables

# dpkg leaves a folder that exists already as it finds it.
_MODES = {"root": 0o700, "tmp": 0o1777, "var/tmp": 0o1777, "var/mail": 0o2775}
_MAIL_GROUP = 8


class Storage(NamedTuple):
    layout: Layout
    root: Path
    partition_uuids: Mapping[Slot, str]

    @property
    def esps(self) -> list[str]:
        return [self.partition_uuids[slot] for slot in self.layout.esps]

    def write_tables(self, root: Path) -> None:
        """Tells the system at `root` of its swap space and pools."""
        for slot, is_encrypted in self.layout.swaps.items():
            Tables(root).add_swap(self.partition_uuids[slot], is_encrypted=is_encrypted)
        replace_file(root / "etc/zfs/zpool.cache", _pool_cache().read_bytes())

    def cache_pools(self) -> None:
        for pool in self.layout.pools:
            run(LOCAL, "zpool", "set", f"cachefile={_pool_cache()}", pool.name)
            run(LOCAL, "zpool", "sync", pool.name)

    def finish(self) -> None:
        for pool in self.layout.pools:
            for dataset in (d for d in pool.datasets if "readonly" in d.properties):
                libzfs.set_properties(dataset.name, {"readonly": dataset.properties["readonly"]})
            mount_cache.write_mount_cache(self.root, pool.name, str(self.root))


def _pool_cache() -> Path:
    return run_folder() / "zpool.cache"


@contextmanager
def created(layout: Layout, ashift: int, root: Path) -> Iterator[Storage]:
    """The pools are exported after the block, or the new system could not import them."""
    uuids = {}
    for path, plan in layout.disks.items():
        for position, uuid in enumerate(partitions.partition(plan.disk, plan.partitions)):
            uuids[Slot(path, position)] = uuid
    for slot in layout.esps:
        partitions.format_esp(uuids[slot])
    for slot, is_encrypted in layout.swaps.items():
        if not is_encrypted:
            partitions.format_swap(uuids[slot])

    with ExitStack() as stack:
        for pool in layout.pools:
            _create_pool(pool, uuids, ashift, root)
            stack.callback(export, pool.name)
            _create_datasets(pool)
        yield Storage(layout, root, uuids)


@contextmanager
def reopened(layout: Layout, guid: str, root: Path) -> Iterator[Storage]:
    """Like `created`, for disks that have this layout already."""
    uuids = {
        Slot(path, position): partition.partition_uuid
        for path, plan in layout.disks.items()
        for position, partition in enumerate(sorted(plan.disk.children, key=lambda p: p.start))
    }
    # -f, since a power cut has left it marked as in use.
    run(LOCAL, "zpool", "import", "-f", "-N", "-R", str(root), guid)
    try:
        yield Storage(layout, root, uuids)
    finally:
        export(layout.pools[0].name)


def export(pool: str) -> None:
    try:
        # udev keeps a new volume open for a moment.
        run(LOCAL, "udevadm", "settle")
        run(LOCAL, "zpool", "export", pool)
    except Problem as problem:
        problem.try_next = f"The system cannot boot until this succeeds: zpool export {pool}"
        raise


def _create_pool(pool: PoolPlan, uuids: Mapping[Slot, str], ashift: int, root: Path) -> None:
    vdevs = [
        word
        if isinstance(word, str)
        else disks.stable_path(str(disks.by_partition_uuid(uuids[word]).resolve()))
        for word in pool.vdevs
    ]
    # -f accepts disks of unequal size. They have just been wiped.
    command = ["zpool", "create", "-f", "-R", str(root), "-o", f"ashift={ashift}"]
    run(LOCAL, *command, *pool.options, pool.name, *vdevs)


def _create_datasets(pool: PoolPlan) -> None:
    for name, properties, _ in pool.datasets:
        writable = {key: value for key, value in properties.items() if key != "readonly"}
        passphrase = f"{pool.part.passphrase}\n" if "keyformat" in properties else ""
        feed(["zfs", "create", "-u", *options("-o", writable), name], passphrase)


@contextmanager
def all_mounted(storage: Storage) -> Iterator[None]:
    root, pools = storage.root, [pool.name for pool in storage.layout.pools]
    tree = list_tree(pools, ["mountpoint", "canmount"], history=False)
    places = {
        name: Path(dataset.properties["mountpoint"])
        for name, dataset in tree.items()
        if dataset.properties["mountpoint"].startswith("/")
        and dataset.properties["canmount"] != "off"
    }
    with mounted_in_order(places):
        _set_modes(root)
        yield


@contextmanager
def mounted_in_order(places: Mapping[str, Path]) -> Iterator[None]:
    with ExitStack() as stack:
        for name in sorted(places, key=places.__getitem__):
            stack.enter_context(mounts.mounted(name, places[name], "zfs", options="rw"))
        yield


@contextmanager
def mount_point() -> Iterator[Path]:
    """/mnt, unless that would hide something, such as the archive."""
    usual = Path("/mnt")
    if usual.is_dir() and not usual.is_symlink() and not any(usual.iterdir()):
        yield usual
    else:
        with scratch_folder() as folder:
            yield folder


def _set_modes(root: Path) -> None:
    for folder, mode in _MODES.items():
        if (root / folder).is_dir():
            (root / folder).chmod(mode)
    if (root / "var/mail").is_dir():
        os.chown(root / "var/mail", 0, _MAIL_GROUP)
