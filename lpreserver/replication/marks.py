"""The holds and bookmarks on the source that keep a route's chain of increments alive.

A hold protects a snapshot until it has arrived. From then on a bookmark is enough, and unlike a
hold it keeps nobody from destroying or rolling back their own dataset.
"""

import errno
import zlib
from collections.abc import Collection, Mapping, Sequence

from lpreserver.replication.state import Source
from lpreserver.replication.steps import Step, Transfer
from zfscore import holds, lzc
from zfscore.errors import ZfsError
from zfscore.model import Dataset, Version
from zfscore.threads import Background


class Marks:
    def __init__(self, source: Source, container: Dataset) -> None:
        self._tree = source.tree
        self._tag = holds.tag_for(source.route_id)
        self._prefix = holds.bookmark_prefix(source.route_id, container.guid)
        self._held = set(source.held)
        self._bookmarks = {bookmark.name: bookmark for bookmark in source.bookmarks_for(container)}

    def base_name(self, transfer: Transfer, step: Step) -> str | None:
        if step.base and transfer.crosses_origin(step):
            return self._bookmark(step.base, step.snapshot.dataset).name
        return step.base.name if step.base else None

    def keep_only(
        self,
        bases: Mapping[str, Version],
        unfinished: Sequence[tuple[Transfer, Step]],
        untouched: Collection[str],
    ) -> None:
        """Protects `bases` and the `unfinished` steps, then drops this route's other marks.

        The bookmarks of `untouched` datasets stay, since they may be needed again.
        """
        to_hold = {step.snapshot.name for _, step in unfinished}
        wanted = {self._bookmark(b, b.dataset): b for b in bases.values() if not b.is_bookmark}
        # After a promotion, ZFS would make a clone stream of the step from the origin. It does
        # not if the base is named by a bookmark in the dataset itself.
        wanted |= {
            self._bookmark(step.base, step.snapshot.dataset): step.base
            for transfer, step in unfinished
            if step.base and transfer.crosses_origin(step)
        }
        to_hold |= self._protect(to_hold, wanted)

        kept = {bookmark.name for bookmark in wanted} | {base.name for base in bases.values()}
        guids = {base.guid for base in bases.values() if base.is_bookmark}
        spare = [
            name
            for name, bookmark in self._bookmarks.items()
            if name not in kept and bookmark.dataset not in untouched and bookmark.guid not in guids
        ]
        releasing = Background(lambda: lzc.release(self._held - to_hold, self._tag))
        refused = lzc.destroy_bookmarks(spare) | releasing.result()
        self._held &= to_hold
        for name in spare:
            del self._bookmarks[name]
        _insist(refused, "The hold or bookmark of {} could not be removed.")

    def _protect(self, to_hold: set[str], wanted: Mapping[Version, Version]) -> set[str]:
        """Returns the snapshots that are held for want of a bookmark."""
        missing = {new: base for new, base in wanted.items() if new.name not in self._bookmarks}
        holding = Background(lambda: self._hold(to_hold))
        refused = lzc.bookmark({new.name: base.name for new, base in missing.items()})
        holding.result()
        self._bookmarks |= {new.name: new for new in missing if new.name not in refused}
        # The pool lacks the feature, or the dataset's name leaves no room.
        unmarked = {base.name for new, base in missing.items() if new.name in refused}
        self._hold(unmarked)
        return unmarked

    def _hold(self, snapshots: set[str]) -> None:
        refused = lzc.hold(snapshots - self._held, self._tag)
        self._held |= snapshots - refused.keys()
        _insist(refused, "{} could not be held.")

    def _bookmark(self, snapshot: Version, dataset: str) -> Version:
        # A promotion moves bookmarks between datasets, and fails if two have the same name.
        unique = zlib.crc32(f"{self._tree[dataset].guid} {snapshot.guid}".encode())
        return Version(dataset, f"{self._prefix}{unique:08x}", snapshot.guid, snapshot.txg, True)


def remove_all(source: Source) -> bool:
    """Returns whether the route had left any."""
    route_id = source.route_id
    bookmarks = [b for dataset in source.tree.values() for b in dataset.bookmarks]
    ours = [b.name for b in bookmarks if holds.is_bookmark_of(b.label, route_id)]
    refused = lzc.release(source.held, holds.tag_for(route_id)) | lzc.destroy_bookmarks(ours)
    _insist(refused, "The hold or bookmark of {} could not be removed.")
    return bool(ours or source.held)


def _insist(refused: lzc.Refused, message: str) -> None:
    for name, code in refused.items():
        # Whatever has been destroyed meanwhile needs no protection, nor does a pool that was
        # imported read-only to rescue it.
        if code not in (errno.ENOENT, errno.ESRCH, errno.EROFS):
            raise ZfsError(message.format(name), code)
