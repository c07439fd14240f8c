"""Reading the boot environments from their pool: two processes, however many there are."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from beadm import records
from beadm.model import Environment, System
from beadm.records import Inventory, Trial
from zfscore import names, pools
from zfscore.errors import Problem
from zfscore.files import read_or_empty
from zfscore.listing import datasets_command, list_tree, listed, no_such_dataset, parse_tree
from zfscore.model import Dataset, Tree
from zfscore.mounts import read_mounts, root_dataset
from zfscore.shell import LOCAL

_PROPERTIES = (
    *("type", "origin", "creation", "createtxg", "mountpoint", "canmount"),
    *("used", "referenced", "usedbydataset", "usedbysnapshots", "usedbyrefreservation"),
    *("encryptionroot", "keystatus", records.ZFSBOOTMENU_ARGUMENTS),
    *records.OF_CONTAINER,
    *records.OF_ENVIRONMENT,
)
_FEATURE_LISTS = Path("/usr/share/zfs/compatibility.d")


def running_container() -> str:
    root = root_dataset(read_mounts())
    if not root or root.count("/") < 2:
        raise Problem(
            "This system is not configured for boot environments",
            f"Its root is {root or 'not on ZFS'}; environments are named POOL/ROOT/NAME.",
            "From rescue media, name their parent: beadm -r POOL/ROOT list",
        )
    return names.parent_of(root)


def observe(container: str) -> System:
    commands = [
        datasets_command([container], _PROPERTIES),
        pools.properties_command(names.pool_of(container)),
    ]
    datasets, pool_outcome = LOCAL.run_all(commands)
    tree = parse_tree(listed(commands[0], datasets))
    if container not in tree:
        raise no_such_dataset(container)
    _check_format(tree[container])
    pool = pools.parse_pool(pool_outcome.checked(commands[1]))
    mounts = read_mounts()
    system = System(
        tree.pop(container),
        (),
        pool.properties,
        frozenset(name for name, state in pool.features.items() if state == "active"),
        mounts=tuple(mount for mount in mounts if mount.kind == "zfs"),
    )

    found = _environments_in(system, tree)
    root = root_dataset(mounts)
    children = {names.leaf_of(name) for name in tree if names.parent_of(name) == container}
    return including(system, found)._replace(
        root=root if root and names.parent_of(root) == container else None,
        other_names=frozenset(children - {environment.name for environment in found}),
    )


def observe_one(system: System, name: str) -> System:
    """Reads one environment anew, which takes no longer beside a hundred others."""
    tree = list_tree([f"{system.container.name}/{name}"], _PROPERTIES, history=False)
    return including(system, _environments_in(system, tree))


def including(system: System, fresh: Iterable[Environment]) -> System:
    """`system`, with these environments added or in the place of their namesakes."""
    by_dataset = {e.dataset: e for e in (*system.environments, *fresh)}
    inventories = [e.inventory for e in by_dataset.values() if e.inventory]
    return system._replace(
        environments=tuple(sorted(by_dataset.values(), key=lambda e: e.age_order)),
        known_features=_known_features({k.zfs_release for i in inventories for k in i.kernels}),
    )


def _environments_in(system: System, tree: Tree) -> list[Environment]:
    families: dict[str, list[Dataset]] = defaultdict(list)
    for name, dataset in tree.items():
        families[name[len(system.container.name) + 1 :].partition("/")[0]].append(dataset)
    # Clones mostly have the same one.
    inventory_from = cache(Inventory.decode)
    return [
        Environment(
            tuple(family),
            inventory_from(family[0].local.get(records.INVENTORY, "")),
            Trial.decode(family[0].local.get(records.TRIAL, "")),
        )
        for family in families.values()
        if _is_environment(system, family[0])
    ]


def _is_environment(system: System, top: Dataset) -> bool:
    """Users keep data in the container too, and that is never beadm's to touch."""
    is_marked = records.INVENTORY in top.local or records.UNFINISHED in top.local
    return not top.is_volume and (is_marked or system.mountpoint(top) == "/")


def _check_format(container: Dataset) -> None:
    version = container.local.get(records.FORMAT, str(records.FORMAT_VERSION))
    if version != str(records.FORMAT_VERSION):
        raise Problem(
            f"{container.name} is in format {version}, which this beadm does not know",
            try_next="Use the beadm of a newer boot environment.",
        )


def _known_features(releases: set[str]) -> dict[str, frozenset[str]]:
    """A release without a list here is newer than this one, and knows all that this one does."""
    lists = {release: _FEATURE_LISTS / f"openzfs-{release}-linux" for release in releases}
    return {r: frozenset(path.read_text().split()) for r, path in lists.items() if path.exists()}


def kernel_argument(name: str) -> str | None:
    words = (word.partition("=") for word in Path("/proc/cmdline").read_text("latin-1").split())
    return next((value for key, _, value in words if key == name), None)


def trial_under_way(system: System) -> Trial | None:
    """The running environment's trial, if this very boot is that trial."""
    trial = system.running.trial if system.running else None
    return trial if trial and trial.token == kernel_argument("beadm.trial") else None


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def is_booted(system: System) -> bool:
    """Whether / is an environment that the machine started, rather than a chroot."""
    # Only root may look at another process's root, and only root can be in such a chroot.
    is_chroot = not os.geteuid() and not Path("/proc/1/root").samefile("/")
    return bool(system.running) and not is_chroot and Path("/run/systemd/system").exists()


def hostid() -> str:
    """As ZFS determines it: eight hexadecimal digits, or nothing if this machine has none."""
    number = int(Path("/sys/module/spl/parameters/spl_hostid").read_text())
    return f"{number:08x}" if number else hostid_file()


def hostid_file() -> str:
    stored = read_or_empty(Path("/etc/hostid"))[:4]
    return stored[::-1].hex() if len(stored) == 4 and any(stored) else ""


def is_bypassed(system: System) -> bool:
    """Whether this boot came through some other loader than beadm's."""
    return system.is_set_up and not kernel_argument("beadm.esp") and is_booted(system)
