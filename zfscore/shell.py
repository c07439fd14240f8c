"""Running `zfs` and `zpool`, here or through any other `Shell`."""

import os
import shlex
import subprocess
from collections.abc import Sequence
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
        return in_parallel(self._run, commands, 8)

    def _run(self, command: Command) -> Outcome:
        path = f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={**os.environ, "LC_ALL": "C", "PATH": path},
                check=False,
            )
        except FileNotFoundError:
            raise not_installed(f"`{command[0]}`") from None
        return Outcome(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


LOCAL = LocalShell()


def run(shell: Shell, *command: str) -> str:
    return shell.run_all([command])[0].checked(command)


def not_installed(missing: str) -> Problem:
    return Problem(
        "OpenZFS is not installed.",
        f"{missing} was not found.",
        "On Debian: apt install zfs-dkms zfsutils-linux",
    )
