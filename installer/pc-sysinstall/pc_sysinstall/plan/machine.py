"""Looking at the machine's disks and pools, and letting ZFS itself judge the plan's properties."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.plan.layout import Machine, PoolPlan
from zfscore import disks, pools
from zfscore.locks import run_folder
from zfscore.partitions import MIB
from zfscore.shell import LOCAL, attempt, options, run


def observe_machine(names: Iterable[str]) -> Machine:
    all_disks = disks.list_disks()
    by_path = {device.path: device for disk in all_disks for device in disk.with_descendants()}
    paths = {name: os.path.realpath(Path("/dev", name)) for name in names}
    devices = {name: by_path[path] for name, path in paths.items() if path in by_path}
    members = pools.pool_members()

    homes: dict[str, frozenset[str]] = {}
    for disk in all_disks:
        # udev reads the pool's name from each member's label.
        for device in (d for d in disk.with_descendants() if d.content == "zfs_member"):
            homes[device.label] = homes.get(device.label, frozenset()) | {disk.path}
    # A destroyed pool keeps its labels, and is in nobody's way.
    importable = {pool.name for pool in pools.importable_pools()}
    existing = {name: places for name, places in homes.items() if name in importable}
    existing |= dict.fromkeys(members.values(), frozenset(["imported"]))
    in_use = {disk.path: disks.why_in_use(disk, members) for disk in devices.values()}
    return Machine(devices, in_use, existing)


def rehearse_properties(pool: PoolPlan, remarks: Remarks) -> None:
    """Creates the datasets with properties of the user's in a scratch pool."""
    custom = [dataset for dataset in pool.datasets if dataset.requested]
    if not custom:
        return
    with scratch_pool(pool.size_mib) as name:
        for number, dataset in enumerate(custom):
            create = ["zfs", "create", "-u", *options("-o", dataset.requested), f"{name}/{number}"]
            if (outcome := attempt(create)).status:
                reason = outcome.errors.partition("\n")[0]
                reason = reason.removeprefix(f"cannot create '{name}/{number}': ")
                remarks.error(pool.part.line, f"{dataset.name}: {reason}")


@contextmanager
def scratch_pool(size_mib: int = 0) -> Iterator[str]:
    """Held in memory."""
    name = f"rehearsal-{secrets.token_hex(4)}"
    file = run_folder() / name
    try:
        with file.open("wb") as sparse:
            sparse.truncate(max(size_mib, 4096) * MIB)
        run(LOCAL, "zpool", "create", "-m", "none", "-R", f"{file}.root", name, str(file))
        try:
            yield name
        finally:
            run(LOCAL, "zpool", "destroy", name)
    finally:
        file.unlink(missing_ok=True)
