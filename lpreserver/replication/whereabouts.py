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
        self._found: dict[str | None, dict[int, Origin]] = {}
        self._expected: dict[str, dict[int, Origin]] = defaultdict(dict)
        # By family; None has those without a source.
        self._replicas: dict[str | None, list[Dataset]] = defaultdict(list)
        sources = source_names(source, remote, pairs)
        # Live replicas last, so that they win over those kept aside.
        for replica in [*remote.tree.values(), *pairs.values()]:
            if replica.name in sources:
                self._replicas[history.family(sources[replica.name])].append(replica)
            elif not is_raw(remote, replica):
                self._replicas[None].append(replica)

    def open_to(self, dataset: Dataset) -> Mapping[int, Origin]:
        family = self._history.family(dataset.name)
        ownerless = {} if dataset.is_encrypted else self._present(None)
        return ChainMap(self._present(family), self._expected[family], ownerless)

    def _present(self, family: str | None) -> dict[int, Origin]:
        """Worked out on demand, since most runs create no replica."""
        if family not in self._found:
            self._found[family] = {
                snapshot.guid: Origin(snapshot.name, large)
                for replica in self._replicas[family]
                for large in [takes_large_blocks(replica)]
                for snapshot in replica.snapshots
            }
        return self._found[family]

    def expect(self, dataset: Dataset, guid: int, origin: Origin) -> None:
        """Notes a snapshot that is planned to arrive."""
        self._expected[self._history.family(dataset.name)].setdefault(guid, origin)
