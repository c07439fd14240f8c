"""The installation's log, and its progress on the terminal."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from zfscore.errors import Problem
from zfscore.shell import environment

LOG_FILE = Path("/tmp/.pc-sysinstall/pc-sysinstall.log")


class Log:
    """It gets the output of commands, but never their input, by which passwords travel."""

    def __init__(self, *, is_quiet: bool) -> None:
        self._is_quiet = is_quiet
        LOG_FILE.parent.mkdir(mode=0o700, exist_ok=True)
        # Anybody can create that folder first.
        if LOG_FILE.parent.lstat().st_uid != os.geteuid():
            raise Problem(f"{LOG_FILE.parent} belongs to another user", try_next="Remove it.")
        LOG_FILE.write_bytes(b"")

    def write(self, text: str) -> None:
        with LOG_FILE.open("a", errors="replace") as file:
            file.write(f"{text}\n")

    def step(self, text: str) -> None:
        self.write(f"== {text}")
        if not self._is_quiet:
            click.echo(text)

    def warn(self, text: str) -> None:
        self.write(f"WARNING: {text}")
        click.echo(f"WARNING: {text}", err=True)

    def run(
        self, what: str, command: Sequence[str], text: str = "", variables: Mapping[str, str] = {}
    ) -> None:
        """`what` names the command in an error."""
        with LOG_FILE.open("a+b") as file:
            start = file.tell()
            done = subprocess.run(
                command,
                input=text.encode(),
                stdout=file,
                stderr=file,
                env=variables or environment(),
                check=False,
            )
            if done.returncode:
                file.seek(max(start, file.seek(0, os.SEEK_END) - 2000))
                tail = file.read().decode(errors="replace").splitlines()[-12:]
                raise Problem(
                    f"{what} failed with exit status {done.returncode}",
                    "\n".join(tail),
                    f"The log is {LOG_FILE}",
                )
