"""Lines of an account's authorized_keys file, as sshd(8) describes them."""

import os
import pwd
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zfscore.errors import Problem
from zfscore.files import ensure_file, read_or_empty
from zfscore.shell import attempt

_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(AAAA[\w+/=]+)(?:[ \t]+([ -~]*))?", re.ASCII)


def parse_key(text: str) -> str:
    """Options are refused, since they could widen what the key may do."""
    form = _KEY.fullmatch(text.strip())
    key = " ".join(filter(None, form.groups())) if form else ""
    if not key or attempt(["ssh-keygen", "-l", "-f", "-"], key).status:
        raise Problem(
            "That is not one public SSH key.",
            try_next="On the client, this prints it: lpreserver replicate key",
        )
    return key


def forced(command: Sequence[str]) -> str:
    """The options that let a key run only this."""
    quoted = shlex.join(command).replace('"', r"\"")
    return f'restrict,command="{quoted}"'


def account_named(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        remedy = f"Run: useradd --create-home --shell /bin/sh {name}"
        raise Problem(f"There is no account {name}.", try_next=remedy) from None


def file_of(account: pwd.struct_passwd) -> Path:
    return Path(account.pw_dir, ".ssh/authorized_keys")


def lines_of(account: pwd.struct_passwd) -> list[str]:
    with _as(account):
        return os.fsdecode(read_or_empty(file_of(account))).splitlines()


def replace_lines(
    account: pwd.struct_passwd, is_outdated: Callable[[str], bool], new: Sequence[str]
) -> None:
    old = lines_of(account)
    if (lines := [*(line for line in old if not is_outdated(line)), *new]) != old:
        with _as(account):
            file_of(account).parent.mkdir(mode=0o700, exist_ok=True)
            ensure_file(file_of(account), "".join(f"{line}\n" for line in lines), 0o600)


@contextmanager
def _as(account: pwd.struct_passwd) -> Iterator[None]:
    """As root, a link in the account's home could lead to any file."""
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
