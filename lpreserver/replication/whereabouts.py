"""Which snapshots on the target a new replica can be a clone of."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from lpreserver.replication.history import History
from lpreserver.replication.pairing import Pairs, is_raw, source_names
from lpreserver.replication.stamps import takes_large_blocks
from lpreserver.replication.state import Remote, Source
from zfscore.model import Dataset


class Origin(NamedTuple):
    snapshot: str
    large_blocks: bool


class Whereabouts:
    """A GUID alone is not enough: a copy made by send and receive has the same GUIDs as its
    original, but may be encrypted differently, and has a history of its own.
    """

    def __init__(self, source: Source, remote: Remote, history: History, pairs: Pairs) -> None:
        self._history = history
        self._by_family: dict[str, dict[int, Origin]] = defaultdict(dict)
        self._ownerless: dict[int, Origin] = {}
        sources = source_names(source, remote, pairs)
        # Live replicas last, so that they win over those kept aside.
        for replica in [*remote.tree.values(), *pairs.values()]:
            large = takes_large_blocks(replica)
            found = {snapshot.guid: Origin(snapshot.name, large) for snapshot in replica.snapshots}
            if replica.name in sources:
                self._by_family[history.family(sources[replica.name])] |= found
            elif not is_raw(remote, replica):
                self._ownerless |= found

    def open_to(self, dataset: Dataset) -> Mapping[int, Origin]:
        family = self._by_family[self._history.family(dataset.name)]
        return family if dataset.is_encrypted else ChainMap(family, self._ownerless)

    def expect(self, dataset: Dataset, guid: int, origin: Origin) -> None:
        """Notes a snapshot that is planned to arrive."""
        self._by_family[self._history.family(dataset.name)].setdefault(guid, origin)
