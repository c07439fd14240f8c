"""Logging in to a backup server from a machine that it has never seen."""

import base64
import hashlib
import os
import shlex
from pathlib import Path

from lpreserver.config.model import Login
from lpreserver.replication.targets import ssh
from lpreserver.replication.targets.ssh import Credentials
from zfscore.errors import Problem
from zfscore.shell import attempt


def known_as(login: Login) -> str:
    return login.host if login.port == 22 else f"[{login.host}]:{login.port}"


def _by_fingerprint(lines: str) -> dict[str, str]:
    keys = (line.split()[1:3] for line in lines.splitlines() if line[:1] not in "#@")
    return {_fingerprint(blob): f"{kind} {blob}" for kind, blob in sorted(keys, reverse=True)}


def _fingerprint(blob: str) -> str:
    digest = hashlib.sha256(base64.b64decode(blob)).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def offered_host_keys(login: Login) -> dict[str, str]:
    """By fingerprint. Whoever answers at that address has chosen them."""
    scan = attempt(["ssh-keyscan", "-T", "30", "-p", str(login.port), "--", login.host])
    if keys := _by_fingerprint(scan.output):
        return keys
    raise Problem(f"No SSH server answers at {login.host}, port {login.port}.")


def trusted_host_keys(login: Login) -> dict[str, str]:
    """By fingerprint."""
    files = [ssh.KNOWN_HOSTS, Path("~/.ssh/known_hosts").expanduser(), "/etc/ssh/ssh_known_hosts"]
    searches = (["ssh-keygen", "-F", known_as(login), "-f", str(file)] for file in files)
    return _by_fingerprint("".join(attempt(search).output for search in searches))


def credentials_for(
    login: Login, fingerprint: str, key: Path | None, password: str, advice: str
) -> Credentials:
    """They last as long as this process, and touch no disk."""
    options, variables = [], {}
    if fingerprint:
        offered = offered_host_keys(login)
        if fingerprint not in offered:
            raise Problem(
                f"{login.host} does not have the host key {fingerprint}.",
                "Either it was reinstalled, or another machine is answering in its place.",
            )
        known = _in_memory(f"backup {offered[fingerprint]}\n".encode())
        options += [f"UserKnownHostsFile={known}", "GlobalKnownHostsFile=none"]
        options += ["HostKeyAlias=backup", "UpdateHostKeys=no"]
    if key:
        # A copy, since ssh ignores a key that others can read, as they can on a USB stick.
        options.append(f"IdentityFile={_in_memory(key.read_bytes())}")
    if password:
        program = _in_memory(os.fsencode(f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(password)}\n"))
        options += ["BatchMode=no", "NumberOfPasswordPrompts=1"]
        variables = {"SSH_ASKPASS": program, "SSH_ASKPASS_REQUIRE": "force"}
    return Credentials(options, variables, advice)


def _in_memory(content: bytes) -> str:
    written = os.memfd_create("credential")
    os.fchmod(written, 0o700)
    os.write(written, content)
    # A file that is open for writing cannot be run.
    kept = os.open(f"/proc/self/fd/{written}", os.O_RDONLY)
    os.close(written)
    return f"/proc/{os.getpid()}/fd/{kept}"
