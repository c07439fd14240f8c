"""Unlocking what has arrived raw."""

import os
import sys
from collections.abc import Collection, Iterable

import click

from zfscore import libzfs
from zfscore.shell import attempt
from zfscore.threads import in_parallel


class Keyring:
    def __init__(self, secrets: Iterable[str] = (), *, may_ask: bool = True) -> None:
        self.secrets = [secret for secret in secrets if secret]
        self._may_ask = may_ask and sys.stdin.isatty()

    def unlock(self, datasets: dict[str, str], asked_for: Collection[str] | None = None) -> None:
        """Tries each secret on these encryption roots. The values are their names for people.

        On a terminal it then asks, for all or only for those names.
        """
        locked = [name for name in datasets if is_locked(name)]
        for secret in self.secrets:
            locked = _still_locked(locked, secret)
        given_up = {n for n in locked if asked_for is not None and datasets[n] not in asked_for}
        while self._may_ask and (name := next((n for n in locked if n not in given_up), None)):
            if libzfs.get_properties(name, ["keyformat"])["keyformat"] != "passphrase":
                given_up.add(name)
                continue
            question = f"Passphrase for {datasets[name]} (nothing to leave it locked)"
            secret = click.prompt(question, "", hide_input=True, show_default=False, err=True)
            if not secret:
                self._may_ask = False
            elif not _still_locked([name], secret):
                self.secrets.append(secret)
                locked = _still_locked([other for other in locked if other != name], secret)


def is_locked(dataset: str) -> bool:
    return libzfs.get_properties(dataset, ["keystatus"]).get("keystatus") == "unavailable"


def _still_locked(datasets: list[str], secret: str) -> list[str]:
    def is_refused(dataset: str) -> bool:
        return bool(attempt(["zfs", "load-key", "-L", "prompt", dataset], secret).status)

    refusals = in_parallel(is_refused, datasets, os.cpu_count() or 1)
    return [dataset for dataset, refused in zip(datasets, refusals, strict=True) if refused]
