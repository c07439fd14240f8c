"""Adapting each restored environment to the new disks and firmware, and making them boot."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from beadm import chroot, faults, marks, mounting, packages, records, setup
from beadm.boot import firmware, inventory, loader
from beadm.boot.publish import inspect
from beadm.model import Environment
from beadm.observe import observe
from lpreserver.restore import settle
from lpreserver.restore.carry_on import carry_on
from lpreserver.restore.tree import known_keys
from pc_sysinstall import storage
from pc_sysinstall.log import LOG_FILE, Log
from pc_sysinstall.restore import clone
from pc_sysinstall.restore.check import Job
from pc_sysinstall.restore.tables import adapt_tables
from pc_sysinstall.system import module_key
from pc_sysinstall.target import Target
from zfscore import lzc, mount_cache, names
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.locks import run_folder

# The shared datasets that are needed here. Mounting the others would only change them.
_NEEDED = (*clone.KEY_FOLDERS, "usr/local", "var/log", "var/tmp", "var/cache")


class Refit:
    def __init__(self, job: Job, made: storage.Storage, log: Log) -> None:
        self._job, self._made, self._log = job, made, log
        default = job.restoration.renamed(job.default.name)
        self._system = observe(names.parent_of(default))
        self._default = self._system.named(default)
        kept = self._system.container.local.get(records.HOSTID)
        self._hostid = kept if kept and not job.is_clone else setup.new_hostid()
        # Where the new initrd for each old one is, so that clones share it again.
        self._rebuilt: dict[str, Path] = {}
        # The environments stay mounted meanwhile.
        self._open = ExitStack()
        self._advice: dict[str, None] = {}

    def run(self) -> str:
        """Returns what the user must know before the first boot."""
        with tempfile.TemporaryDirectory(dir=run_folder()) as scratch:
            twin = (
                clone.Clone(self._job.config.hostname, Path(scratch))
                if self._job.is_clone
                else None
            )
            self._rejoin_keys()
            self._made.cache_pools()
            with self._open:
                for environment in sorted(
                    self._system.environments, key=lambda e: e is not self._default
                ):
                    self._refit(environment, twin)
        with self._as_booted() as target:
            self._carry_on(target)
            self._install_loader(target)
            if (target.root / "var/log").is_dir():
                shutil.copyfile(LOG_FILE, target.root / "var/log" / LOG_FILE.name)
        return "\n".join(self._advice)

    def _renamed(self, name: str) -> str:
        """Also for datasets that the backup does not have."""
        job = self._job.restoration
        # A run that was cut may have moved it a level down already.
        is_old = any(entry.name == name for entry in job.state.description.entries)
        if names.is_within(name, job.destination) and not is_old:
            return name
        if names.is_within(name, job.state.top):
            return job.renamed(name)
        old_pool = names.pool_of(job.state.top)
        return (
            self._system.pool + name.removeprefix(old_pool)
            if names.is_within(name, old_pool)
            else name
        )

    def _has(self, dataset: str) -> bool:
        return names.pool_of(dataset) == self._system.pool and lzc.exists(dataset)

    def _warn(self, problems: list[Problem]) -> None:
        for problem in problems:
            self._log.warn(str(problem))

    def _rejoin_keys(self) -> None:
        job = self._job
        with mounting.opened(self._system, self._default) as root:
            job.keyring.secrets += known_keys(job.restoration.state, str(root))
        self._warn(settle.rejoin(job.restoration, job.keyring))

    def _refit(self, environment: Environment, twin: clone.Clone | None) -> None:
        self._log.step(f"Adapting the boot environment '{environment.name}'")
        # A request to try it was meant for the old machine.
        marks.set_marks(environment, {records.TRIAL: ""})
        if any(dataset.is_locked for dataset in environment.datasets):
            self._log.warn(f"'{environment.name}' is locked, so it is left as it was")
            return
        opened = mounting.opened(self._system, environment, even_unfinished=True)
        target = Target(self._open.enter_context(opened), self._log)
        if twin:
            twin.imprint(target)
            self._warn(clone.forget_keys(target, self._system.container.name))
        if faults.why_unmountable(environment):
            return
        self._write_files(target)
        try:
            self._rebuild_initrds(target)
        except Problem as problem:
            if environment is self._default:
                raise
            self._log.warn(f"'{environment.name}' may not boot on this machine: {problem}")
        inspect(environment, target.root, reread_settings=True)

    def _write_files(self, target: Target) -> None:
        root, pool = target.root, self._system.pool
        setup.write_hostid(root, self._hostid)
        for name in adapt_tables(root, self._renamed, self._has):
            self._advice[f"The disk for {name} is not here, so the system boots without it."] = None
        self._made.write_tables(root)
        old_pool = names.pool_of(self._job.restoration.state.top)
        target.remove(f"{mount_cache.FOLDER}/{old_pool}")
        for other in (path for path in (root / mount_cache.FOLDER).glob("*") if path.name != pool):
            # ZED fills it again once that pool is imported.
            other.write_bytes(b"")
            self._advice[f"If you still have the pool {other.name}: zpool import {other.name}"] = (
                None
            )
        mount_cache.write_mount_cache(root, pool, str(self._made.root))
        # It would wait for the old swap partition.
        target.write("etc/initramfs-tools/conf.d/resume", "RESUME=none\n")

    def _rebuild_initrds(self, target: Target) -> None:
        """They hold the pool's cache file and host id, and perhaps only the old disks' drivers."""
        with chroot.prepared(target.root):
            for version in inventory.versions(target.root):
                initrd = inventory.paths(target.root, version)[1]
                old = inventory.digest_of(initrd).digest if initrd.exists() else ""
                if old in self._rebuilt:
                    target.write(
                        str(initrd.relative_to(target.root)), self._rebuilt[old].read_bytes(), 0o600
                    )
                elif old:
                    target.run("update-initramfs", "-c", "-k", version)
                    self._rebuilt[old] = initrd

    @contextmanager
    def _as_booted(self) -> Iterator[Target]:
        system = self._system
        tree = list_tree([system.pool], ["mountpoint", "canmount", "keystatus"], history=False)
        with mounting.opened(system, self._default) as root:
            shared = {
                name: root / system.mountpoint(dataset)[1:]
                for name, dataset in tree.items()
                if dataset.properties.get("canmount") == "on"
                and not (dataset.is_locked or names.is_within(name, system.container.name))
                and any(names.is_within(f"/{path}", system.mountpoint(dataset)) for path in _NEEDED)
            }
            with storage.mounted_in_order(shared), chroot.prepared(root, with_firmware=True):
                yield Target(root, self._log)

    def _carry_on(self, target: Target) -> None:
        is_clone = self._job.is_clone
        if is_clone:
            self._warn(clone.forget_keys(target, self._system.container.name))
        try:
            carry_on(target.root, self._job.restoration, self._renamed, keeps_targets=not is_clone)
        except Problem as problem:
            self._log.warn(f"Check lpreserver's settings after the first boot: {problem}")

    def _install_loader(self, target: Target) -> None:
        self._log.step("Installing the boot loader")
        needed = (
            (*loader.EFI_PACKAGES, "efibootmgr") if firmware.is_uefi() else loader.BIOS_PACKAGES
        )
        if missing := sorted(set(needed) - packages.installed(target.root).keys()):
            self._log.step(f"This firmware needs {', '.join(missing)}")
            target.run("apt-get", "update", "--error-on=any")
            target.run("apt-get", "install", "--yes", "--no-install-recommends", *missing)
        target.run("beadm", "hook", "install", *self._made.esps)
        if firmware.is_secure_boot() and (advice := module_key.queue_enrolment(target)):
            self._advice[advice] = None
