"""The new system, mounted and ready for commands."""

from pathlib import Path
from typing import NamedTuple

from beadm import chroot
from pc_sysinstall.log import Log
from zfscore.files import replace_file


class Target(NamedTuple):
    root: Path
    log: Log

    def run(self, *command: str, text: str = "", what: str = "") -> None:
        unattended = chroot.variables({"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"})
        self.log.run(what or command[0], chroot.inside(self.root, command), text, unattended)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        # An absolute link in there would lead out, into the system that runs the installer.
        if (self.root / path).is_symlink():
            (self.root / path).unlink()
        replace_file(self.root / path, content, mode)

    def remove(self, *patterns: str) -> bool:
        """Returns whether there was anything. No link on the way leads it out of the system."""
        found = [path for pattern in patterns for path in self.root.glob(pattern)]
        inside = [path for path in found if path.parent.resolve().is_relative_to(self.root)]
        for path in inside:
            path.unlink()
        return bool(inside)

    def append(self, path: str, line: str) -> None:
        with (self.root / path).open("a", errors="surrogateescape") as file:
            file.write(f"{line}\n")

    def link(self, path: str, destination: str) -> None:
        (self.root / path).unlink(missing_ok=True)
        (self.root / path).symlink_to(destination)

    def names_in(self, table: str) -> dict[str, list[str]]:
        """The lines of a file such as etc/passwd, by their first field."""
        lines = (self.root / table).read_text(errors="surrogateescape").splitlines()
        return {fields[0]: fields for fields in (line.split(":") for line in lines if line)}
