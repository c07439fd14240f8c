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
from zfscore.shell import LOCAL, feed, options, run

_DEFAULTS = {"compression": "lz4", "acltype": "posix", "xattr": "sa", "relatime": "on"}
# dpkg leaves a folder that exists already as it finds it.
_MODES = {"root": 0o700, "tmp": 0o1777, "var/tmp": 0o1777, "var/mail": 0o2775}
_MAIL_GROUP = 8


class Storage(NamedTuple):
    layout: Layout
    root: Path
    partition_uuids: Mapping[Slot, str]

    def write_tables(self) -> None:
        """Tells the new system of its swap space, pools and datasets."""
        fstab, crypttab = ["# ZFS mounts its datasets by itself."], []
        # nofail, so that a lost disk stops no boot.

        for number, (slot, is_encrypted) in enumerate(self.layout.swaps.items()):
            device = f"PARTUUID={self.partition_uuids[slot]}"
            if is_encrypted:
                cipher = "swap,cipher=aes-xts-plain64,size=512"
                crypttab.append(f"swap{number} {device} /dev/urandom {cipher},nofail")
                fstab.append(f"/dev/mapper/swap{number} none swap nofail 0 0")
            else:
                fstab.append(f"{device} none swap nofail 0 0")
        for name, lines in {"fstab": fstab, "crypttab": crypttab}.items():
            replace_file(self.root / "etc" / name, "".join(f"{line}\n" for line in lines))

        cache = run_folder() / "zpool.cache"
        for pool in self.layout.pools:
            run(LOCAL, "zpool", "set", f"cachefile={cache}", pool.name)
            run(LOCAL, "zpool", "sync", pool.name)
        replace_file(self.root / "etc/zfs/zpool.cache", cache.read_bytes())

    def finish(self) -> None:
        for pool in self.layout.pools:
            for dataset in (d for d in pool.datasets if "readonly" in d.properties):
                libzfs.set_properties(dataset.name, {"readonly": dataset.properties["readonly"]})
            mount_cache.write_mount_cache(self.root, pool.name, str(self.root))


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
            run(LOCAL, "mkswap", str(disks.by_partition_uuid(uuids[slot])))

    with ExitStack() as stack:
        for pool in layout.pools:
            _create_pool(pool, uuids, ashift, root)
            stack.callback(export, pool.name)
            _create_datasets(pool)
        _mount_all([pool.name for pool in layout.pools], root, stack)
        yield Storage(layout, root, uuids)


def export(pool: str) -> None:
    try:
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
    # Without a mountpoint on top, nobody puts files outside the encrypted part by mistake.
    top = {**_DEFAULTS, "canmount": "off", "mountpoint": "none" if pool.part.is_encrypted else "/"}
    # -f accepts disks of unequal size. They have just been wiped.
    command = ["zpool", "create", "-f", "-R", str(root), "-o", f"ashift={ashift}"]
    run(LOCAL, *command, *options("-O", top), pool.name, *vdevs)


def _create_datasets(pool: PoolPlan) -> None:
    for name, properties, _ in pool.datasets:
        writable = {key: value for key, value in properties.items() if key != "readonly"}
        passphrase = f"{pool.part.passphrase}\n" if "keyformat" in properties else ""
        feed(["zfs", "create", "-u", *options("-o", writable), name], passphrase)


def _mount_all(pools: list[str], root: Path, stack: ExitStack) -> None:
    tree = list_tree(pools, ["mountpoint", "canmount"], history=False)
    places = {
        name: Path(dataset.properties["mountpoint"])
        for name, dataset in tree.items()
        if dataset.properties["mountpoint"].startswith("/")
        and dataset.properties["canmount"] != "off"
    }
    for name in sorted(places, key=places.__getitem__):
        stack.enter_context(mounts.mounted(name, places[name], "zfs"))
    for folder, mode in _MODES.items():
        if (root / folder).is_dir():
            (root / folder).chmod(mode)
    if (root / "var/mail").is_dir():
        os.chown(root / "var/mail", 0, _MAIL_GROUP)
