"""Giving a target this machine's key."""

import os
import subprocess

from lpreserver.config.model import FOLDER, Login
from lpreserver.replication.targets import plain, ssh
from zfscore.errors import Problem
from zfscore.shell import LOCAL, run


def public_key() -> str:
    """Makes this machine's key if there is none."""
    FOLDER.mkdir(exist_ok=True)
    if not ssh.KEY.exists():
        comment = f"lpreserver@{os.uname().nodename}"
        run(LOCAL, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", str(ssh.KEY))
    return ssh.KEY.with_suffix(".pub").read_text().strip()


def exchange(login: Login) -> None:
    """OpenSSH does the asking: for the host key's fingerprint, then for the password."""
    public_key()
    # ssh-copy-id keeps its scratch files there.
    os.makedirs(os.path.expanduser("~/.ssh"), mode=0o700, exist_ok=True)
    options = ["-o", "StrictHostKeyChecking=ask", "-o", ssh.KNOWN_HOSTS_OPTION]
    command = ["ssh-copy-id", "-i", str(ssh.KEY), *options, "-p", str(login.port), str(login)]
    if subprocess.run(command, check=False).returncode:
        raise Problem(
            f"The key was not installed for {login}.",
            try_next=f"Use a terminal, or add {ssh.KEY}.pub to its authorized_keys by hand.",
        )
    ssh.Session(login, plain.CONNECTION_SCRIPT).close()
