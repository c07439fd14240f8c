"""The datasets that all environments share, and how an upgrade sees them without changing them.

Its writes go into overlays. What it newly created there, such as a service's log folder, is
kept inside the upgraded environment and put in place when that first boots.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from beadm.model import System
from zfscore import mounts, names
from zfscore.shell import LOCAL, run

# Shared by all boot environments, so that going back never takes data with it.
SHARED = (
    *("/home", "/root", "/srv", "/etc/lpreserver"),
    *(f"/var/{name}" for name in ("log", "tmp", "mail", "spool", "www")),
    *(f"/var/lib/{n}" for n in ("docker", "containers", "libvirt", "lxc", "postgresql", "mysql")),
)
ADDITIONS = Path("var/lib/beadm/additions")
_OVERLAYS = Path("var/lib/beadm/overlays")
_DISK_FILE_SYSTEMS = ("zfs", "ext4", "xfs", "btrfs")
# Containers and virtual machines bring hundreds of mounts that no package needs.
_NOT_SHOWN = re.compile(r"/(run|boot|media|mnt)(/.*)?|/var/(lib/[^/]+|tmp)/.*|.*/\.zfs/.*")
_SCRATCH = ("/tmp", "/var/tmp")
_NOT_WORTH_A_WORD = re.compile(r"/var/(log|cache/(apt|man|ldconfig|fontconfig))/.*|/root/\..*")


def shared_paths(system: System, table: Sequence[mounts.Mount]) -> list[str]:
    return sorted(
        {
            mount.path
            for mount in table
            if (mount.kind in _DISK_FILE_SYSTEMS or mount.path in _SCRATCH)
            and not names.is_within(mount.source, system.container.name)
            and not _NOT_SHOWN.fullmatch(mount.path)
        }
    )


@contextmanager
def overlaid(system: System, root: Path) -> Iterator[tuple[list[str], list[str]]]:
    """Gives two lists that, after the block, name the changes dropped and the additions kept."""
    paths = shared_paths(system, mounts.read_mounts())
    dropped: list[str] = []
    added: list[str] = []
    with ExitStack() as stack:
        for path in paths:
            _overlay(Path(path), root, stack)
        yield dropped, added
    for path in (path for path in paths if path not in _SCRATCH):
        upper = root / _OVERLAYS / quote(path, safe="") / "upper"
        for changed, is_new in _keep_new(upper, Path(path)):
            if not _NOT_WORTH_A_WORD.fullmatch(changed):
                (added if is_new else dropped).append(changed)
        defer(root, upper, path)
    if paths:
        shutil.rmtree(root / _OVERLAYS)


def defer(root: Path, files: Path, shared_path: str) -> None:
    """Moves `files` to where the first boot of `root` takes them, to add them to `shared_path`."""
    if any(files.iterdir()):
        kept = root / ADDITIONS / quote(shared_path, safe="")
        kept.mkdir(mode=0o700, parents=True, exist_ok=True)
        _add(files, kept)
        for entry in files.iterdir():
            _remove(entry)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink()


def _holds_state(folder: Path) -> bool:
    """New files among a database's present ones would be half of a change."""
    return folder.is_relative_to("/var/lib") and any(folder.iterdir())


def _overlay(lower: Path, root: Path, stack: ExitStack) -> None:
    home = root / _OVERLAYS / quote(str(lower), safe="")
    layers = {"lowerdir": lower, "upperdir": home / "upper", "workdir": home / "work"}
    for folder in (layers["upperdir"], layers["workdir"]):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copymode(lower, layers["upperdir"])
    os.chown(layers["upperdir"], lower.stat().st_uid, lower.stat().st_gid)
    options = ",".join(
        name + "=" + re.sub(r"([\\,:])", r"\\\1", str(folder)) for name, folder in layers.items()
    )
    stack.enter_context(
        mounts.mounted("overlay", root / lower.relative_to("/"), "overlay", 0, options)
    )


def _keep_new(upper: Path, lower: Path) -> Iterator[tuple[str, bool]]:
    """Removes from `upper` all that would change what exists. Yields each path, and if it stays."""
    is_state = _holds_state(lower)
    for entry in list(upper.iterdir()):
        original = lower / entry.name
        if _is_folder(entry) and _is_folder(original):
            yield from _keep_new(entry, original)
            if not any(entry.iterdir()):
                entry.rmdir()
        elif os.path.lexists(original) or (is_state and not _is_folder(entry)):
            yield str(original), False
            _remove(entry)
        else:
            yield str(original), True


def put_additions_in_place() -> None:
    for folder in Path("/", ADDITIONS).iterdir():
        if Path(unquote(folder.name)).is_dir():
            _add(folder, Path(unquote(folder.name)))
    shutil.rmtree(Path("/", ADDITIONS))


def _add(source: Path, target: Path) -> None:
    """Never overwrites, and never follows a link that a user has put in the way."""
    is_state = _holds_state(target)
    for entry in source.iterdir():
        place = target / entry.name
        if not os.path.lexists(place) and (_is_folder(entry) or not is_state):
            run(LOCAL, "cp", "--archive", "--no-target-directory", str(entry), str(place))
        elif _is_folder(entry) and _is_folder(place):
            _add(entry, place)


def _is_folder(path: Path) -> bool:
    return os.path.lexists(path) and stat.S_ISDIR(path.lstat().st_mode)
