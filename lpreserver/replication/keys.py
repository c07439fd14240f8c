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
    options += ["-i", str(ssh.KEY), "-p", str(login.port)]
    # A key that is forced to a command works already, which ssh-copy-id cannot tell.
    only_ours = ["-o", "IdentitiesOnly=yes", "-o", "PreferredAuthentications=publickey"]
    trial = ["ssh", "-T", *options, *only_ours, str(login), "exit"]
    tried = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if b"Host key verification failed" in tried.stderr:
        raise Problem(f"The host key of {login.host} was not accepted.", os.fsdecode(tried.stderr))
    copy = ["ssh-copy-id", *options, str(login)]
    if tried.returncode == ssh.SSH_FAILED and subprocess.run(copy, check=False).returncode:
        raise Problem(
            f"The key was not installed for {login}.",
            "That takes a terminal and the account's password.",
            f"Or bring {ssh.KEY}.pub there by hand: for `lpreserver client add`, or for its "
            "authorized_keys. To pull, use the line that `client add` has printed.",
        )
    ssh.Session(login, plain.CONNECTION_SCRIPT).close()
