"""Both sides of a replication, as the planners see them."""

from collections.abc import Mapping
from typing import NamedTuple

from lpreserver.config.model import Scope
from lpreserver.replication.stamps import Owner
from zfscore import holds
from zfscore.model import Dataset, ResumePoint, Tree, Version
from zfscore.units import percent_full

MINIMAL_RIGHTS = ("create", "receive", "mount", "userprop", "destroy", "send", "hold")
EXTRA_RIGHTS = (
    *("release", "rename", "promote", "rollback"),
    *("canmount", "mountpoint", "readonly", "volmode", "encryption"),
)
FULL_RIGHTS = frozenset(MINIMAL_RIGHTS + EXTRA_RIGHTS)
# Inherited from above, these keep every replica from being mounted, opened or changed.
GUARDS = {"mountpoint": "none", "readonly": "on", "volmode": "none"}


class Source(NamedTuple):
    route_id: str
    owner: Owner
    scope: Scope
    # All datasets below the top, excluded ones too, and those elsewhere that they are clones of.
    tree: Tree
    # The snapshots that this route holds, by name.
    held: frozenset[str] = frozenset()

    @property
    def selected(self) -> list[Dataset]:
        return [dataset for dataset in self.tree.values() if self.scope.covers(dataset.name)]

    def bookmarks_for(self, container: Dataset) -> list[Version]:
        prefix = holds.bookmark_prefix(self.route_id, container.guid)
        return [b for d in self.tree.values() for b in d.bookmarks if b.label.startswith(prefix)]

    def marked(self, container: Dataset) -> set[int]:
        """The GUIDs at which earlier runs to this target left off."""
        held = (s for d in self.tree.values() for s in d.snapshots if s.name in self.held)
        return {version.guid for version in [*held, *self.bookmarks_for(container)]}


class Remote(NamedTuple):
    # REMOTEDS, and the place in it where the source's top dataset lands.
    container: Dataset
    root: str
    tree: Tree
    rights: frozenset[str]
    # The interrupted receives, by dataset.
    partial: Mapping[str, ResumePoint] = {}

    @property
    def percent_full(self) -> int:
        """A quota may be on REMOTEDS or on the replica."""
        places = (self.container, self.tree.get(self.root, self.container))
        sizes = (
            [place.properties.get(key, "") for key in ("used", "available")] for place in places
        )
        return max(
            (percent_full(*map(int, pair)) for pair in sizes if all(map(str.isdecimal, pair))),
            default=0,
        )
