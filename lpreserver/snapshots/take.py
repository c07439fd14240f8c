"""Finding the datasets of a job, and taking their snapshot at one instant."""

import errno
import shlex
from collections.abc import Mapping, Sequence

from lpreserver.config.model import Config, Scope
from lpreserver.replication.stamps import KEPT_DAYS, OWNER
from lpreserver.snapshots import comments, hooks, plan
from zfscore import lzc, names
from zfscore.errors import Problem, describe
from zfscore.listing import list_tree, no_such_dataset
from zfscore.model import Dataset, Tree


def check_top(tree: Tree, top: str) -> None:
    if top not in tree:
        raise no_such_dataset(top)
    if KEPT_DAYS in tree[top].properties:
        remedy = f"If it no longer does, run: zfs inherit -r {KEPT_DAYS} DATASET"
        raise Problem(f"{top} belongs to a client.", "Only `client` prunes there.", remedy)
    if not plan.covered({top: tree[top]}, [Scope(top)]):
        raise Problem(
            f"{top} is a replica.",
            "Its snapshots are managed from its source; a change here could stop replication.",
            f"If it was restored from one, run: zfs inherit -r {OWNER} {shlex.quote(top)}",
        )


def datasets_of(scope: Scope, *, history: bool = True) -> list[Dataset]:
    tree = list_tree([scope.top], plan.PROPERTIES, recursive=scope.recursive, history=history)
    check_top(tree, scope.top)
    return plan.covered(tree, [scope])


def take(
    datasets: Sequence[Dataset], label: str, properties: Mapping[str, str]
) -> dict[str, Problem]:
    """Returns the problem of each dataset that got no snapshot; the others still get theirs."""
    wanted = {f"{dataset.name}@{label}": dataset.name for dataset in datasets}
    refused = {name: errno.ENAMETOOLONG for name in wanted if not names.fits(name)}
    refused |= lzc.snapshot([name for name in wanted if name not in refused], properties)
    return {wanted[name]: _not_taken(name, code) for name, code in refused.items()}


def _not_taken(name: str, code: int) -> Problem:
    remedies = {
        errno.ENOSPC: "Free space, or raise the quota or lower the refreservation that applies.",
        errno.EDQUOT: "Raise the quota or snapshot_limit that applies.",
        errno.ENAMETOOLONG: "Give the dataset a shorter name, or exclude it.",
    }
    return Problem(f"{name} was not taken.", f"ZFS says: {describe(code)}.", remedies.get(code, ""))


def take_manual(
    config: Config, scope: Scope, label: str, comment: str | None, dry_run: bool
) -> tuple[list[str], list[Problem]]:
    """Returns the datasets that got the snapshot, and why any did not."""
    names.check_label(label)
    if comment and (len(comment) > comments.MAX_LENGTH or not comment.isprintable()):
        raise Problem(
            f"A comment is one line of at most {comments.MAX_LENGTH} printable characters."
        )
    datasets = datasets_of(scope, history=False)
    for dataset in datasets:
        if lzc.exists(name := f"{dataset.name}@{label}"):
            remove = shlex.join(["lpreserver", "rmsnap", scope.top, label])
            raise Problem(f"{name} already exists.", "", f"Choose another name, or run: {remove}")
    wanted = [dataset.name for dataset in datasets]
    if dry_run:
        return wanted, []
    with hooks.around(config, set(wanted)) as failed_hooks:
        failed = take(datasets, label, {comments.PROPERTY: comment} if comment else {})
    taken = [name for name in wanted if name not in failed]
    return taken, [*failed.values(), *failed_hooks.values()]
