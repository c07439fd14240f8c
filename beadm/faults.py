"""Whether an environment can boot, and if not, why."""

from beadm import records
from beadm.model import NAME, Environment, System, last_booted
from beadm.records import Inventory, Kernel
from zfscore.errors import Problem


def kernel_faults(system: System, environment: Environment) -> dict[str, str]:
    """What is wrong with each kernel that cannot boot, by version."""
    faults = {}
    for kernel in (environment.inventory or Inventory()).kernels:
        known = system.known_features.get(kernel.zfs_release, system.active_features)
        if kernel.fault:
            faults[kernel.version] = f"kernel {kernel.version} {kernel.fault}"
        elif unknown := sorted(system.active_features - known):
            faults[kernel.version] = (
                f"kernel {kernel.version} has OpenZFS {kernel.zfs_release}, which lacks features "
                f"that the pool uses: {', '.join(unknown)}"
            )
    return faults


def usable_kernels(system: System, environment: Environment) -> list[Kernel]:
    faults = kernel_faults(system, environment)
    return [k for k in (environment.inventory or Inventory()).kernels if k.version not in faults]


def why_unmountable(environment: Environment) -> str:
    """Reasons that need no look inside."""
    unfinished = environment.mark(records.UNFINISHED)
    # An upgrade that failed may have been repaired by hand, so a trial can still clear it.
    if unfinished and unfinished != "upgrade":
        return f"`beadm {unfinished}` did not finish; run it again, or destroy it"
    for dataset in environment.datasets:
        if dataset.is_locked:
            root = dataset.properties["encryptionroot"]
            return f"its key is not loaded; `zfs change-key -l -i {root}` gives it the system's"
    return ""


def why_unbootable(system: System, environment: Environment) -> str:
    if reason := why_unmountable(environment):
        return reason
    if not NAME.fullmatch(environment.name):
        return "its name cannot be passed to the kernel; rename it"
    if (mountpoint := system.mountpoint(environment.datasets[0])) != "/":
        return f"its mountpoint is {mountpoint}, not /"
    if not environment.inventory:
        return "it has not been inspected"
    if environment.inventory.fault:
        return environment.inventory.fault
    if usable_kernels(system, environment):
        return ""
    return next(iter(kernel_faults(system, environment).values()), "it has no kernel in /boot")


def is_offered(system: System, environment: Environment) -> bool:
    """Whether it belongs in the menu."""
    return not environment.mark(records.UNFINISHED) and not why_unbootable(system, environment)


def fallback_of(system: System) -> Environment | None:
    """What starts if GRUB cannot load the default: the other one that came up last."""
    return last_booted(
        e
        for e in system.environments
        if e.mark(records.BOOTED)
        and not e.mark(records.FAILURE)
        and e is not system.default
        and is_offered(system, e)
    )


def left_out(system: System, environment: Environment) -> list[Problem]:
    return [
        Problem(f"In '{environment.name}', {fault}", "The menu leaves that one out.")
        for fault in kernel_faults(system, environment).values()
    ]
