"""Putting a copy in its place, so that every file is either as it was or whole."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from zfscore.errors import Problem
from zfscore.shell import LOCAL, attempt, run

# Spelled out, since with --archive alone cp keeps quiet about attributes that it could not copy.
_COPY = ["cp", "-RPT", "--preserve=mode,ownership,timestamps,links,xattr"]


def put_copy(parts: Mapping[Path, Path], destination: Path) -> None:
    """`parts` has the original of each place inside the destination, outermost first."""
    is_taken = os.path.lexists(destination)
    merges = is_taken and is_folder(destination)
    if is_taken and merges != is_folder(parts[Path()]):
        raise Problem(f"{destination} was left as it is.", "Only one of the two is a folder.")
    with ExitStack() as stack:
        drafts = _draft(parts, destination, stack, merges=merges)
        if not merges:
            _move(drafts[destination], destination, replaces=is_taken)
            return
        for live, draft in drafts.items():
            for obstacle in _obstacles(draft, live, drafts):
                raise Problem("Nothing was changed.", obstacle, "Move it away, or use --to.")
        times = {live: draft.lstat().st_mtime_ns for live, draft in drafts.items()}
        for live, draft in drafts.items():
            _merge(draft, live)
    # Removing the drafts has touched these.
    for live, modified in times.items():
        if _is_ours(live):
            os.utime(live, ns=(modified, modified))


def _draft(
    parts: Mapping[Path, Path], destination: Path, stack: ExitStack, *, merges: bool
) -> dict[Path, Path]:
    """A whole copy for each place. A rename cannot leave its file system, so each has its own."""
    drafts: dict[Path, Path] = {}
    for inner, original in parts.items():
        live = destination / inner
        if not drafts or (merges and os.path.ismount(live)):
            if not os.access(home := live if merges else live.parent, os.W_OK):
                raise Problem(f"You cannot write to {home}.")
            folder = tempfile.TemporaryDirectory(prefix=".restoring-", dir=home)
            drafts[live] = Path(stack.enter_context(folder), "draft")
        top = next(above for above in (live, *live.parents) if above in drafts)
        outcome = attempt([*_COPY, str(original), str(drafts[top] / live.relative_to(top))])
        if outcome.status:
            said = "\n".join(outcome.errors.splitlines()[:10]).replace(str(drafts[top]), str(top))
            raise Problem("The copy failed, and nothing was changed.", said)
    run(LOCAL, "sync", "--file-system", *(str(draft.parent) for draft in drafts.values()))
    return drafts


def _obstacles(draft: Path, live: Path, drafts: Mapping[Path, Path]) -> Iterator[str]:
    if not os.access(live, os.W_OK):
        yield f"You cannot write to {live}."
    for new in draft.iterdir():
        old = live / new.name
        if not os.path.lexists(old) or old in drafts:
            continue
        if is_folder(new) != is_folder(old):
            yield f"{old} is a folder either now or in the snapshot, but not in both."
        elif os.path.ismount(old) and not (is_folder(new) and not any(new.iterdir())):
            yield f"Something else is mounted at {old}."
        elif is_folder(new) and not os.path.ismount(old):
            yield from _obstacles(new, old, drafts)


def _merge(draft: Path, live: Path) -> None:
    """What has been added to the folder since stays."""
    then = draft.lstat()
    draft.chmod(then.st_mode | stat.S_IRWXU)
    for new in list(draft.iterdir()):
        old = live / new.name
        if not is_folder(new):
            new.replace(old)
        elif not os.path.lexists(old):
            _move(new, old, replaces=False)
        elif not os.path.ismount(old):
            _merge(new, old)
    draft.chmod(then.st_mode)
    os.utime(draft, ns=(then.st_atime_ns, then.st_mtime_ns))
    if not os.geteuid():
        os.chown(live, then.st_uid, then.st_gid)
    if _is_ours(live):
        shutil.copystat(draft, live)


def _move(draft: Path, destination: Path, *, replaces: bool) -> None:
    # Moving a folder to another parent takes the right to write to it.
    mode = stat.S_IMODE(draft.lstat().st_mode)
    is_shut = is_folder(draft) and not mode & stat.S_IWUSR
    if is_shut:
        draft.chmod(mode | stat.S_IWUSR)
    run(LOCAL, "mv", "-T", "--force" if replaces else "--no-clobber", str(draft), str(destination))
    if os.path.lexists(draft):
        raise Problem(f"{destination} has appeared meanwhile, and was left as it is.")
    if is_shut:
        destination.chmod(mode)


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _is_ours(path: Path) -> bool:
    return os.geteuid() in (0, path.lstat().st_uid)
