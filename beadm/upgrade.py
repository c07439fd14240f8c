"""Upgrading a clone of the running system."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from beadm import changes, chroot, marks, mounting, packages, records, shared
from beadm.model import Environment, System
from beadm.session import claimed
from zfscore.errors import Problem

# By default apt-get update succeeds even when it reaches no mirror.
_APT = 'apt-get update --error-on=any && apt-get --yes "$@" dist-upgrade'
_KEEP_OWN_SETTINGS = ["-oDpkg::Options::=--force-confdef", "-oDpkg::Options::=--force-confold"]


class Upgraded(NamedTuple):
    differences: list[packages.Difference]
    warnings: list[Problem]


def upgrade(system: System, clone: Environment, command: Sequence[str], *, quiet: bool) -> Upgraded:
    """`clone` stays marked unfinished unless the command succeeds. `quiet` keeps stdout clear."""
    is_attended = sys.stdin.isatty()
    command = command or ["sh", "-c", _APT, "sh", *([] if is_attended else _KEEP_OWN_SETTINGS)]
    with claimed(clone), mounting.opened(system, clone) as root:
        before = packages.installed(root)
        with shared.overlaid(system, root) as dropped, chroot.prepared(root):
            extra = {} if is_attended else {"DEBIAN_FRONTEND": "noninteractive"}
            status = chroot.interact(root, command, extra, sys.stderr if quiet else None)
        if status:
            raise Problem(
                f"The upgrade failed with exit status {status}",
                "The running system is unchanged, and so is the next boot.",
                f"Look at the result with `beadm chroot {clone.name}`, "
                f"or discard it with `beadm destroy {clone.name}`.",
            )
        differences = packages.differences(before, packages.installed(root))
    marks.set_marks(clone, {records.UNFINISHED: ""})
    lost = Problem(
        "All environments share these files, so the upgrade's changes to them were dropped:",
        "\n".join(changes.summary(sorted(dropped), 20)),
    )
    return Upgraded(differences, [lost] if dropped else [])
