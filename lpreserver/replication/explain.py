"""Turns conflicts and ZFS's refusals into their cause and remedy."""

import errno
import shlex

from lpreserver.config.model import Route
from lpreserver.replication.state import MINIMAL_RIGHTS
from lpreserver.replication.steps import Conflict, Transfer
from zfscore import errors
from zfscore.errors import Problem, ZfsError
from zfscore.model import Version
from zfscore.names import pool_of


def command(route: Route, verb: str, dataset: str | None = None) -> str:
    """A command line that selects `route`, however many others its dataset has."""
    return shlex.join(
        ["lpreserver", "replicate", verb, dataset or route.dataset, route.destination]
    )


def allow_command(route: Route, rights: tuple[str, ...] | list[str]) -> str:
    user = route.login.user if route.login else "root"
    return shlex.join(["zfs", "allow", "-u", user, ",".join(rights), route.remote])


def labels(snapshots: list[Version]) -> str:
    shown = ", ".join(f"@{snapshot.label}" for snapshot in snapshots[:5])
    return shown + (f" and {len(snapshots) - 5} more" if len(snapshots) > 5 else "")


def cause(conflict: Conflict) -> str:
    replica, label = conflict.replica.name, conflict.snapshot.label if conflict.snapshot else ""
    return {
        "diverged": f"The histories have diverged: after @{label}, {replica} has "
        f"{labels(conflict.extra)}, which the source lacks. The source was rolled back, or "
        "snapshots were taken on the replica.",
        "modified": f"{replica} has been modified since @{label}. Mounting it can be enough.",
        "clash": f"Names clash: {replica}@{label} is a different snapshot of the same name.",
        "no-base": f"It no longer has any snapshot or bookmark in common with {replica}.",
        "recreated": f"It was destroyed and recreated: {replica} is the replica of the earlier "
        "dataset, and no increment can continue it.",
        "empty": f"{replica} already exists without any snapshot, and is never overwritten.",
        "foreign": f"{replica} already exists, and no increment can continue it.",
    }[conflict.kind]


def conflict_problem(route: Route, conflict: Conflict) -> Problem:
    dataset = conflict.dataset.name
    remedy = "Keep the target's version aside, or discard it, with:\n"
    remedy += command(route, "resolve", dataset)
    if conflict.kind == "recreated" and dataset == route.dataset:
        remedy = (
            "If this machine has lost its data, the replica may be the only copy: "
            f"restore it first, with `lpreserver replicate restore`. Otherwise:\n{remedy}"
        )
    if conflict.kind == "modified":
        remedy += f"\nTo keep it unmounted: zfs set mountpoint=none {shlex.quote(route.remote)}"
    if conflict.kind == "clash" and conflict.snapshot:
        name = f"{dataset}@{conflict.snapshot.label}"
        remedy = f"Rename this machine's with: {shlex.join(['zfs', 'rename', name, name + '-2'])}"
    return Problem(f"{dataset} was not replicated.", cause(conflict), remedy)


def transfer_problem(
    route: Route, transfer: Transfer, problem: Problem, doubt: Conflict | None
) -> Problem:
    if not isinstance(problem, ZfsError):
        return problem
    dataset, pool = transfer.dataset.name, shlex.quote(pool_of(route.remote))
    if problem.code in (errno.ETXTBSY, errno.ENODEV) and doubt:
        return conflict_problem(route, doubt)

    why, there = f"{problem.what} {problem.why}", f"On {route.machine}"
    remedy = f"Run it again with: {command(route, 'run')}"
    match problem.code:
        case errno.ETXTBSY:
            why = f"{transfer.replica} has been modified since its newest snapshot."
            remedy = f"Unmount it, then run: {command(route, 'resolve', dataset)}"
        case errors.IV_SET_MISMATCH:
            why = (
                f"{transfer.replica} has received a stream that was not raw (IV set guid "
                "mismatch). Encrypted data is only ever sent raw."
            )
            remedy = (
                f"{there}, return to the last snapshot that arrived raw; the later ones are then "
                f"sent again:\nzfs rollback -r {shlex.quote(transfer.replica)}@SNAPSHOT"
            )
        case errno.ENOSPC | errno.EDQUOT:
            remedy = f"{there}, free space or raise the quota. The transfer then resumes."
        case errno.EPERM:
            remedy = f"{there}, as root: {allow_command(route, MINIMAL_RIGHTS)}"
        case errno.EACCES:
            remedy = f"{there}, load the key that encrypts the replica: zfs load-key -r {pool}"
        case errno.ENOTSUP | errors.UNKNOWN_STREAM_FEATURE:
            remedy = f"{there}, the pool lacks a feature. See them with: zpool upgrade"
        case errno.EIO:
            remedy = "Check both pools with: zpool status -v"
        case errno.EBUSY:
            remedy = f"{there}, another receive or program is using {transfer.replica}. {remedy}"
    return Problem(f"{dataset or transfer.replica} was not replicated.", why, remedy)
