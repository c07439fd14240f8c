"""Checking that each environment can boot from each disk, and repairing what can be."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from beadm import chroot, destroy, faults, marks, mounting, records
from beadm.boot import esp as esps
from beadm.boot import firmware, loader
from beadm.boot.layout import pool_disks
from beadm.boot.publish import Publisher, all_esps, inspect, publish
from beadm.hooks import install as hooks
from beadm.model import Environment, System
from beadm.observe import is_bypassed, observe
from beadm.session import claimed
from zfscore import disks, libzfs, partitions
from zfscore.errors import Problem
from zfscore.listing import origins_in, snapshot_values

# A new initrd does not cure these.
_BEYOND_INITRD = ("is damaged", "has no modules")


class Finding(NamedTuple):
    subject: str
    text: str
    repair: Callable[[], object] | None = None


def examine(container: str, *, fix: bool) -> tuple[list[Finding], list[Finding]]:
    """What was repaired, and what is still wrong. Each stage builds on those before it."""
    repaired: list[Finding] = []
    remaining: list[Finding] = []
    for stage in (_properties, _environments, _disks, _menus, _loaders):
        findings = list(stage(observe(container)))
        if fix and any(finding.repair for finding in findings):
            errors = list(_repair(findings))
            after = list(stage(observe(container)))
            still = {finding[:2] for finding in after}
            repaired += [finding for finding in findings if finding[:2] not in still]
            findings = after + errors
        remaining += findings
    return repaired, remaining


def _repair(findings: list[Finding]) -> Iterator[Finding]:
    # Several findings may share one repair.
    for repair, subject in {f.repair: f.subject for f in findings if f.repair}.items():
        try:
            repair()
        except (Problem, OSError) as error:
            yield Finding(subject, f"the repair failed: {error}")


def _properties(system: System) -> Iterator[Finding]:
    if not system.default:
        running = system.running
        repair = partial(marks.set_default, system, running.dataset) if running else None
        yield Finding(system.pool, "its bootfs property names no boot environment", repair)
    for dataset in marks.self_mounting(system):
        repair = partial(libzfs.set_properties, dataset, {"canmount": "noauto"})
        yield Finding(dataset, "would be mounted over other environments", repair)
    for environment in system.environments:
        if (mountpoint := system.mountpoint(environment.datasets[0])) != "/":
            is_idle = not system.mounted_at(environment.dataset)
            repair = partial(libzfs.set_properties, environment.dataset, {"mountpoint": "/"})
            yield Finding(
                environment.name, f"its mountpoint is {mountpoint}", repair if is_idle else None
            )
    datasets = [dataset.name for e in system.environments for dataset in e.datasets]
    marked = snapshot_values(datasets, records.ORIGIN).keys() if datasets else set()
    for snapshot in sorted(marked - set(origins_in(system.pool).values())):
        repair = partial(destroy.destroy_snapshots, [snapshot])
        yield Finding(snapshot, "is left from a command that was cut short", repair)


def _environments(system: System) -> Iterator[Finding]:
    hookless = {}
    for environment in system.environments:
        if not faults.why_unmountable(environment):
            with mounting.opened(system, environment) as root:
                inspect(environment, root, reread_settings=True)
                hookless[environment.name] = (hooks.missing(root), hooks.has_beadm(root))
    system = observe(system.container.name)
    for environment in system.environments:
        name, refit = environment.name, partial(_refit, system, environment)
        if environment.mark(records.UNFINISHED) == "upgrade":
            continue
        absent, has_beadm = hookless.get(name, ([], True))
        broken = faults.kernel_faults(system, environment)
        reason = faults.why_unbootable(system, environment)
        if reason and reason not in broken.values():
            yield Finding(name, f"cannot boot: {reason}")
            continue
        yield from (Finding(name, fault, refit) for fault in broken.values())
        if not has_beadm:
            yield Finding(name, "has no beadm inside, so its kernel updates would miss the menu")
        elif absent:
            yield Finding(name, f"lacks the hook /{absent[0]}", refit)
        elif not all(k.is_guarded for k in faults.usable_kernels(system, environment)):
            yield Finding(name, "has an initrd that cannot watch over a trial", refit)


def _refit(system: System, environment: Environment) -> None:
    kernels = environment.inventory.kernels if environment.inventory else ()
    with claimed(environment), mounting.opened(system, environment) as root, ExitStack() as stack:
        if root != Path("/"):
            stack.enter_context(chroot.prepared(root))
        if hooks.has_beadm(root):
            hooks.install(root)
        for kernel in kernels:
            if (kernel.fault or not kernel.is_guarded) and kernel.fault not in _BEYOND_INITRD:
                hooks.rebuild_initrd(root, kernel.version)


def _disks(system: System) -> Iterator[Finding]:
    all_disks = disks.list_disks()
    own = pool_disks(system.pool, all_disks)
    present = [uuid for uuid in system.esps if esps.is_present(uuid)]
    newcomers = [
        partition
        for disk in own
        if not any(p.partition_uuid in present for p in disk.children)
        for partition in disk.partitions(disks.ESP)[:1]
        if partition.content in ("vfat", "")
    ]
    # While the pool misses a disk, that disk may yet return.
    is_whole = system.pool_properties.get("health") == "ONLINE"
    wanted = (present if is_whole else system.esps) + [p.partition_uuid for p in newcomers]
    enrol = partial(marks.set_marks, system.container, {records.ESPS: " ".join(wanted)})
    for uuid in sorted(set(system.esps) - set(present)):
        yield Finding(f"ESP {uuid}", "is not connected", enrol if is_whole and wanted else None)
    yield from (Finding(p.path, "is an ESP that does not get the menu", enrol) for p in newcomers)
    for disk in own:
        if not disk.partitions(disks.ESP):
            yield Finding(disk.path, "has no ESP, so the machine cannot boot from it")
    for disk in all_disks:
        for partition in disk.children:
            if partition.partition_uuid in wanted and not _can_be_read(partition.partition_uuid):
                # Another installer's ESP may hold other systems' loaders.
                is_ours = partition.partition_label == partitions.ESP_LABEL or not partition.content
                repair = partial(partitions.format_esp, partition.partition_uuid)
                yield Finding(
                    partition.path, "has no usable file system", repair if is_ours else None
                )


def _can_be_read(partition_uuid: str) -> bool:
    try:
        with esps.opened(partition_uuid) as esp:
            esp.kernel_files()
    except (Problem, OSError):
        return False
    return True


def _menus(system: System) -> Iterator[Finding]:
    repair = partial(publish, system.container.name, verify=True)
    try:
        with Publisher(system) as publisher:
            updates = publisher.plan(verify=True)
            failures = publisher.failures
    except Problem as problem:
        yield Finding("menu", problem.why)
        return
    yield from (Finding("menu", f"{failure.what}: {failure.why}") for failure in failures)
    for update in updates:
        device, selection = update.esp.device, update.menu.selection
        for name, kernels in selection.kernels.items():
            for kernel in (k for k in kernels if update.missing & set(k.blobs)):
                text = f"kernel {kernel.version} or its initrd is missing or damaged on {device}"
                yield Finding(name, text, repair)
        if update.files:
            yield Finding(device, f"is out of date or damaged: {', '.join(update.files)}", repair)
        for name in selection.crowded_out:
            yield Finding(name, f"is not in the menu on {device}, which is full")


def _loaders(system: System) -> Iterator[Finding]:
    if records.ADOPTING in system.container.local:
        yield Finding("loader", "the machine has not yet started through it; see `beadm init`")
    elif system.running:
        repair = partial(_reinstall_loaders, system)
        if firmware.is_uefi() and is_bypassed(system) and not firmware.is_first(system.esps):
            text = "the firmware starts another loader first"
            yield Finding("firmware", text, partial(firmware.put_first, system.esps))
        with all_esps(system) as (found, _):
            for esp, each in zip(found, loader.loaders(found), strict=True):
                yield from (Finding(esp.device, fault, repair) for fault in each.faults())


def _reinstall_loaders(system: System) -> None:
    with all_esps(system) as (found, _):
        for each in loader.loaders(found):
            # A sound loader moves on only from a system that has proved that it boots.
            if each.faults():
                each.update_efi(removable=True)
                each.update_bios()
    publish(system.container.name)
