"""Mounting an environment with its children, without touching a `mountpoint` property."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from beadm.faults import why_unmountable
from beadm.model import Environment, System
from zfscore import mounts
from zfscore.errors import Problem
from zfscore.mounts import scratch_folder

_TEMPORARY = Path("/var/tmp")


def _check_mountable(environment: Environment) -> None:
    if reason := why_unmountable(environment):
        raise Problem(f"Boot environment '{environment.name}' cannot be mounted", f"{reason}.")


def _places(system: System, environment: Environment) -> list[tuple[str, str]]:
    """Each dataset that a boot would mount, and where, relative to the root."""
    children = [
        (child.name, system.mountpoint(child).lstrip("/"))
        for child in environment.datasets[1:]
        if child.properties.get("canmount") != "off" and system.mountpoint(child).startswith("/")
    ]
    return [(environment.dataset, ""), *sorted(children, key=lambda place: place[1])]


@contextmanager
def opened(
    system: System, environment: Environment, *, even_unfinished: bool = False
) -> Iterator[Path]:
    """The environment's files, mounted where only this process sees them."""
    if environment.dataset == system.root:
        yield Path("/")
        return
    if not even_unfinished:
        _check_mountable(environment)
    with scratch_folder() as root, ExitStack() as stack:
        for dataset, place in _places(system, environment):
            stack.enter_context(mounts.mounted(dataset, root / place, "zfs", mounts.NO_ATIME))
        yield root


def mount(
    system: System, environment: Environment, folder: Path | None, *, read_only: bool = False
) -> Path:
    if where := system.mounted_at(environment.dataset):
        raise Problem(f"Boot environment '{environment.name}' is already mounted at '{where}'")
    _check_mountable(environment)
    folder = folder or Path(tempfile.mkdtemp(prefix=f"BE-{environment.name}.", dir=_TEMPORARY))
    folder = folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        raise Problem(
            f"Cannot mount on '{folder}'", "It is not empty, and its files would be hidden."
        )
    with ExitStack() as undo:
        for dataset, place in _places(system, environment):
            (folder / place).mkdir(parents=True, exist_ok=True)
            mounts.mount(dataset, folder / place, "zfs")
            undo.callback(mounts.unmount, folder / place)
        for _, place in _places(system, environment) if read_only else ():
            mounts.make_read_only(folder / place)
        undo.pop_all()
    return folder


def unmount(system: System, environment: Environment, *, force: bool) -> None:
    if environment.dataset == system.root:
        raise Problem(f"Cannot unmount the running boot environment '{environment.name}'")
    own = {dataset.name for dataset in environment.datasets}
    paths = [mount.path for mount in system.mounts if mount.source in own]
    if not paths:
        raise Problem(f"Boot environment '{environment.name}' is not mounted")
    for path in sorted(paths, reverse=True):
        try:
            mounts.unmount(path, detach=force)
        except Problem as problem:
            problem.try_next = f"Leave that folder, or: beadm umount -f {environment.name}"
            raise
        if Path(path).parent == _TEMPORARY and Path(path).name.startswith("BE-"):
            with suppress(OSError):
                Path(path).rmdir()
