"""The keys that say where a backup is."""

import re
import time
from collections.abc import Callable

from lpreserver.config import values
from lpreserver.config.model import Login
from lpreserver.restore.moments import parse_moment
from pc_sysinstall.config.lines import Value
from pc_sysinstall.config.model import Restore
from pc_sysinstall.config.values import Scope, yes_or_no
from zfscore.errors import Problem

_PROPERTIES_FILE = ".lp-props-"


def parse_restore(scope: Scope) -> Restore:
    def get(key: str, convert: Callable[[str], Value], default: Value) -> Value:
        def checked(text: str) -> Value:
            try:
                return convert(text)
            except Problem as problem:
                raise ValueError(f"{problem.what} {problem.why}".strip()) from None

        return scope.get(key, checked, default)

    host, dataset = get("sshHost", values.host, ""), get("zfsRemoteDataset", _dataset, "")
    # The backup carries its own properties, so that file serves only to name it.
    named = scope.get("zfsProps", str, "").rpartition(_PROPERTIES_FILE)[2]
    if "#" in named and not scope.number("zfsRemoteDataset"):
        dataset = get("zfsProps", lambda _: _dataset(named.replace("#", "/")), "")
    elif not scope.number("zfsRemoteDataset"):
        scope.remarks.error(scope.number("installMode"), "zfsRemoteDataset is missing")
    elif named and dataset and not _flat(named).endswith(_flat(dataset)):
        scope.remarks.warn(scope.number("zfsProps"), f"zfsProps is ignored: it is not {dataset}'s")

    is_local = host.lower() == "local"
    for key in [] if is_local else ["sshHost", "sshUser"]:
        if not scope.number(key):
            scope.remarks.error(scope.number("installMode"), f"{key} is missing")
    login = Login(host, get("sshUser", values.user, ""), get("sshPort", values.port, 22))
    return Restore(
        None if is_local else login,
        dataset,
        scope.get("sshKey", str, ""),
        scope.get("sshPass", str, ""),
        scope.get("sshHostKey", _fingerprint, ""),
        get("zfsRestoreTime", lambda text: parse_moment(text, time.time()), None),
        scope.get("zfsHistory", yes_or_no, True),
        scope.get("zfsAllowMissing", yes_or_no, False),
    )


def _dataset(text: str) -> str:
    return values.dataset(text.strip("/"))


def _flat(name: str) -> str:
    return re.sub("[/#]", "-", name)


def _fingerprint(text: str) -> str:
    if not (found := re.search(r"(?:^|(?i:SHA256:))([A-Za-z0-9+/]{43})=?(?:\s|$)", text)):
        raise ValueError("expected SHA256: and 43 characters, as `ssh-keygen -l` prints them")
    return f"SHA256:{found[1]}"
