"""Both sides of a replication, as the planners see them."""

from collections.abc import Mapping
from typing import NamedTuple

from lpreserver.config.model import Scope
from lpreserver.replication.stamps import Owner
from zfscore.model import Dataset, ResumePoint, Tree

MINIMAL_RIGHTS = ("create", "receive", "mount", "userprop", "destroy", "send", "hold")
EXTRA_RIGHTS = (
    *("release", "rename", "promote", "rollback"),
    *("canmount", "mountpoint", "readonly", "volmode", "encryption"),
)
FULL_RIGHTS = frozenset(MINIMAL_RIGHTS + EXTRA_RIGHTS)


class Source(NamedTuple):
    owner: Owner
    scope: Scope
    # All datasets below the top, excluded ones too, and those elsewhere that they are clones of.
    tree: Tree
    # The snapshots that this route holds, by name.
    held: frozenset[str] = frozenset()
    # The GUIDs that this route has bookmarked or held: where its earlier runs left off.
    marked: frozenset[int] = frozenset()

    @property
    def selected(self) -> list[Dataset]:
        return [dataset for dataset in self.tree.values() if self.scope.covers(dataset.name)]


class Remote(NamedTuple):
    # REMOTEDS, and the place in it where the source's top dataset lands.
    container: Dataset
    root: str
    tree: Tree
    rights: frozenset[str]
    # The interrupted receives, by dataset.
    partial: Mapping[str, ResumePoint] = {}
