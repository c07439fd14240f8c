"""The ancestry of the source's datasets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import attrgetter

from zfscore.model import Dataset, Tree, Version
from zfscore.names import dataset_of, parent_of


class History:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        wanted = {dataset.origin for dataset in tree.values() if dataset.origin}
        parents = (tree[name] for name in tree.keys() & map(dataset_of, wanted))
        self._origins = {s.name: s for d in parents for s in d.snapshots if s.name in wanted}
        self._families: dict[str, str] = {}
        self._own = {name: self._own_versions(dataset) for name, dataset in tree.items()}

    def family(self, name: str) -> str:
        """The same for all datasets that cloning connects."""
        path = []
        while name not in self._families:
            self._families[name] = name
            path.append(name)
            origin = self.origin(self._tree[name])
            name = origin.dataset if origin else name
        self._families |= dict.fromkeys(path, self._families[name])
        return self._families[name]

    def origin(self, dataset: Dataset) -> Version | None:
        return self._origins.get(dataset.origin or "")

    def own(self, dataset: Dataset) -> Sequence[Version]:
        """One version per GUID, oldest first: the snapshot if it exists, else a bookmark."""
        return self._own[dataset.name]

    def lineage(self, dataset: Dataset) -> Iterator[Version]:
        """All that an increment of `dataset` can start from, newest first, through its origins."""
        yield from reversed(self.own(dataset))
        seen = {dataset.name}
        # A promotion between the two listings can make origins seem to form a ring.
        while (origin := self.origin(dataset)) and origin.dataset not in seen:
            seen.add(origin.dataset)
            dataset = self._tree[origin.dataset]
            yield from (v for v in reversed(self.own(dataset)) if v.txg <= origin.txg)

    def since(
        self, dataset: Dataset, present: Collection[int]
    ) -> tuple[Version | None, list[Version]]:
        """The newest version whose GUID is `present`, and the snapshots after it."""
        newer: list[Version] = []
        for version in self.lineage(dataset):
            if version.guid in present:
                return version, newer[::-1]
            if not version.is_bookmark:
                newer.append(version)
        return None, newer[::-1]

    def _own_versions(self, dataset: Dataset) -> Sequence[Version]:
        if not dataset.bookmarks:
            return dataset.snapshots
        # A clone can have a bookmark of its origin, which is still the origin's history.
        origin = self.origin(dataset)
        bookmarks = [b for b in dataset.bookmarks if not origin or b.txg > origin.txg]
        by_guid = {version.guid: version for version in [*bookmarks, *dataset.snapshots]}
        return sorted(by_guid.values(), key=attrgetter("txg"))


def in_creation_order(datasets: Iterable[Dataset]) -> list[Dataset]:
    """Parents before children, origins before clones."""
    by_name = {dataset.name: dataset for dataset in datasets}
    origins = {name: dataset_of(d.origin) for name, d in by_name.items() if d.origin}
    while True:
        graph = {name: [parent_of(name), origins.get(name, "")] for name in by_name}
        try:
            return [by_name[n] for n in TopologicalSorter(graph).static_order() if n in by_name]
        except CycleError as error:
            # A dataset can be a clone of its own child. It then has to travel in full.
            links = pairwise(error.args[1])
            del origins[next(after for before, after in links if origins.get(after) == before)]
