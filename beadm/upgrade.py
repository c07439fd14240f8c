"""Upgrading a clone of the running system."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from beadm import changes, chroot, marks, mounting, packages, records, shared
from beadm.model import Environment, System
from beadm.session import claimed
from zfscore.errors import Problem

# By default apt-get update succeeds even when it reaches no mirror.
_APT = 'apt-get update --error-on=any && apt-get --yes "$@" dist-upgrade'
_FROM_HERE = ["sh", "-c", 'cd "$0" 2> /dev/null; exec "$@"']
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
        with shared.overlaid(system, root) as (dropped, added), chroot.prepared(root):
            extra = {} if is_attended else {"DEBIAN_FRONTEND": "noninteractive"}
            status = chroot.interact(
                root, [*_FROM_HERE, os.getcwd(), *command], extra, sys.stderr if quiet else None
            )
        if status:
            raise Problem(
                f"The upgrade failed with exit status {status}",
                "The running system is unchanged, and so is the next boot.",
                f"Look at the result with `beadm chroot {clone.name}`, "
                f"or discard it with `beadm destroy {clone.name}`.",
            )
        differences = packages.differences(before, packages.installed(root))
    marks.set_marks(clone, {records.UNFINISHED: ""})
    notes = {
        "All environments share these files, so the upgrade's changes were dropped:": dropped,
        "These are added to the shared datasets at its boot, unless they exist by then:": added,
    }
    listed = {what: "\n".join(changes.summary(sorted(paths), 20)) for what, paths in notes.items()}
    return Upgraded(differences, [Problem(what, paths) for what, paths in listed.items() if paths])
