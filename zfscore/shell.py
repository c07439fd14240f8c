"""Running `zfs`, `zpool` and other programs, here or through any other `Shell`."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from zfscore.errors import Problem, ZfsError
from zfscore.threads import in_parallel

# cron and sshd leave these out of PATH.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"

Command = Sequence[str]


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str

    def checked(self, command: Command) -> str:
        if self.status:
            raise ZfsError(f"`{shlex.join(command)[:200]}` failed.", 0, self.errors.strip())
        return self.output


class Shell(Protocol):
    def run_all(self, commands: Sequence[Command]) -> list[Outcome]:
        """Runs commands that do not depend on each other, in the C locale."""


class LocalShell:
    def run_all(self, commands: Sequence[Command]) -> list[Outcome]:
        return in_parallel(attempt, commands, 8)


def environment() -> dict[str, str]:
    path = f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"
    return {**os.environ, "LC_ALL": "C", "PATH": path}


def attempt(command: Command, text: str = "", variables: Mapping[str, str] = {}) -> Outcome:
    """Runs a command here, with `text` as its input."""
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(text),
            capture_output=True,
            env=variables or environment(),
            check=False,
        )
    except FileNotFoundError:
        if command[0] in ("zfs", "zpool"):
            raise not_installed(f"`{command[0]}`") from None
        raise Problem(f"The program `{command[0]}` is not installed.") from None
    return Outcome(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


def feed(command: Command, text: str) -> str:
    """Runs a command that must succeed. Unlike arguments, its input is hidden from other users."""
    return attempt(command, text).checked(command)


LOCAL = LocalShell()


def run(shell: Shell, *command: str) -> str:
    return shell.run_all([command])[0].checked(command)


def not_installed(missing: str) -> Problem:
    return Problem(
        "OpenZFS is not installed.",
        f"{missing} was not found.",
        "On Debian: apt install zfs-dkms zfsutils-linux",
    )


def is_installed(program: str) -> bool:
    import shutil

    return bool(shutil.which(program, path=environment()["PATH"]))


def options(flag: str, properties: Mapping[str, str]) -> list[str]:
    return [word for key, value in properties.items() for word in (flag, f"{key}={value}")]


def last_words(file: int) -> str:
    """The end of what a program has written to a file, as one line."""
    tail = os.pread(file, 2000, max(0, os.fstat(file).st_size - 2000))
    return " ".join(os.fsdecode(tail).split())
