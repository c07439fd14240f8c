"""Comparing what a restore has brought with the source's snapshot."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

_BLOCK = 1 << 20


class Comparison:
    def __init__(self) -> None:
        self.files = self.bytes = 0

    def of_trees(self, original: Path, copy: Path) -> Iterator[str]:
        """Gives each difference."""
        waiting = [Path()]
        while waiting:
            inner = waiting.pop()
            try:
                if difference := self._of_entries(original / inner, copy / inner, waiting, inner):
                    yield f"/{os.path.normpath(inner)}: {difference}"
            except OSError as error:
                side = "source" if str(error.filename).startswith(str(original)) else "copy"
                yield f"/{os.path.normpath(inner)}: in the {side}: {error.strerror}"

    def _of_entries(self, original: Path, copy: Path, waiting: list[Path], inner: Path) -> str:
        self.files += 1
        looks, copied = _looks(original), _looks(copy)
        if unequal := [key for key in looks if looks[key] != copied[key]]:
            return f"another {', '.join(unequal)}"
        kind = original.lstat().st_mode
        if stat.S_ISDIR(kind):
            names = {*os.listdir(original), *os.listdir(copy)}
            waiting += [inner / name for name in names if inner / name != Path(".zfs")]
        return "other contents" if stat.S_ISREG(kind) and not self.is_equal(original, copy) else ""

    def is_equal(self, original: Path, copy: Path) -> bool:
        with original.open("rb") as one, copy.open("rb") as other:
            while block := one.read(_BLOCK):
                self.bytes += len(block)
                if block != other.read(_BLOCK):
                    return False
            return not other.read(1)


def _looks(path: Path) -> dict[str, object]:
    status = path.lstat()
    names = sorted(os.listxattr(path, follow_symlinks=False))
    return {
        "mode": status.st_mode,
        "owner": (status.st_uid, status.st_gid),
        "size": status.st_size,
        "time": status.st_mtime_ns,
        "device": status.st_rdev,
        "link": stat.S_ISLNK(status.st_mode) and os.readlink(path),
        "attribute": [(name, os.getxattr(path, name, follow_symlinks=False)) for name in names],
    }
