"""The three ways to install: onto disks, into a new boot environment, and into a folder."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from beadm import activate, mounting, records, setup, shared
from beadm.automatic import stamped_name
from beadm.boot import firmware
from beadm.model import System, check_new_name
from beadm.observe import observe
from beadm.session import exclusive
from pc_sysinstall import storage
from pc_sysinstall.log import LOG_FILE, Log
from pc_sysinstall.preflight import Job
from pc_sysinstall.system import module_key
from pc_sysinstall.system.build import built
from pc_sysinstall.system.commands import run_commands
from pc_sysinstall.target import Target
from zfscore import libzfs, lzc, mounts, names, pools
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.mounts import scratch_folder
from zfscore.shell import LOCAL, options, run


def install_fresh(job: Job, log: Log) -> str:
    """Returns what the user must know before the first boot."""
    config, layout, source = job
    log.step("Partitioning the disks and creating the pools")
    with (
        storage.mount_point() as root,
        storage.created(layout, config.ashift, root) as made,
        storage.all_mounted(made),
    ):
        target = Target(root, log)
        with built(target, config, source):
            target.write("etc/fstab", "# ZFS mounts its datasets by itself.\n")
            target.write("etc/crypttab", "")
            made.cache_pools()
            made.write_tables(root)
            log.step("Building the initramfs")
            setup.equip(root)
            log.step("Installing the boot loader")
            target.run("beadm", "hook", "install", *made.esps)
            for pool in layout.pools:
                target.run("lpreserver", "cronscrub", pool.name, "start")
            run_commands(target, config, "")
            # It fails unless what the commands have left can boot.
            target.run("beadm", "hook", "refresh", "--thorough")
            advice = module_key.queue_enrolment(target) if firmware.is_secure_boot() else ""
        shutil.copyfile(LOG_FILE, root / "var/log" / LOG_FILE.name)
        made.finish()
    return advice


def extract(job: Job, log: Log) -> str:
    target = Target(Path(job.config.location).resolve(), log)
    mounts.keep_mounts_private()
    with built(target, job.config, job.source):
        target.run("update-initramfs", "-u", "-k", "all")
        run_commands(target, job.config, "")
    return "No boot loader was installed."


@contextmanager
def existing_system(pool: str) -> Iterator[System]:
    """Imports the pool for the block, if it is not imported."""
    with ExitStack() as stack:
        if not lzc.exists(pool):
            altroot = stack.enter_context(scratch_folder())
            run(LOCAL, "zpool", "import", "-N", "-R", str(altroot), pool)
            stack.callback(storage.export, pool)
        bootfs = pools.read_pool(pool).properties.get("bootfs", "")
        system = observe(names.parent_of(bootfs)) if bootfs.count("/") > 1 else None
        if not system or not system.is_set_up or not system.default:
            raise Problem(
                f"beadm manages no system on {pool}", try_next="Boot it and run: beadm init"
            )
        if system.default.datasets[0].is_locked:
            raise Problem(
                f"{pool} is encrypted",
                try_next=f"First: zpool import -N -l {pool}. Afterwards: zpool export {pool}",
            )
        yield system


def new_environment_name(job: Job, system: System) -> str:
    name = job.config.environment or stamped_name(system, "install")
    check_new_name(system, name)
    return name


def _defer_shared_files(system: System, root: Path) -> None:
    """New homes and log folders would be hidden when the shared datasets are mounted over them."""
    datasets = list_tree([system.pool], ["mountpoint", "canmount"], history=False).values()
    paths = {
        system.mountpoint(dataset)
        for dataset in datasets
        if dataset.properties.get("canmount") == "on"
        and not names.is_within(dataset.name, system.container.name)
    }
    for path in sorted(paths - {"/", "/usr/local"}, reverse=True):
        if path.startswith("/") and (root / path[1:]).is_dir():
            shared.defer(root, root / path[1:], path)


def upgrade(job: Job, system: System, log: Log) -> str:
    container, name = system.container.name, new_environment_name(job, system)
    dataset, old = f"{container}/{name}", system.default or system.environments[0]
    # Marked as a failed upgrade is, until it is whole.
    properties = {"canmount": "noauto", "mountpoint": "/", records.UNFINISHED: "upgrade"}
    run(LOCAL, "zfs", "create", "-u", *options("-o", properties), dataset)
    with (
        storage.mount_point() as root,
        mounts.mounted(dataset, root, "zfs"),
        mounting.opened(system, old) as previous,
        built(target := Target(root, log), job.config, job.source, previous),
    ):
        log.step("Building the initramfs")
        setup.equip(root)
        run_commands(target, job.config, "")
        _defer_shared_files(system, root)
    libzfs.set_properties(dataset, {records.UNFINISHED: ""})
    with exclusive(container) as current:
        for warning in activate.boot_once(current, name, becomes_default=True):
            log.warn(str(warning))
    return f"The next boot tries '{name}', and returns to '{old.name}' unless it comes up."
