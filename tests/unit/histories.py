"""Listings as plain data, and how an admin's commands and a plan change them."""

from itertools import count

from lpreserver.config.model import Scope
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.resolve import aside_stamps
from lpreserver.replication.stamps import Owner
from lpreserver.replication.state import FULL_RIGHTS, MINIMAL_RIGHTS, Remote, Source
from lpreserver.replication.tidy import plan_tidy
from lpreserver.retention import stamped
from zfscore.holds import bookmark_prefix
from zfscore.model import Dataset, Version
from zfscore.names import dataset_of, is_within, parent_of

TOP, BOX, ROOT = "tank", "backup", "backup/host"


class Listing(dict):
    """Datasets by name. Each method asserts what ZFS itself would insist on."""

    def __init__(self, numbers):
        self.numbers = numbers

    def tree(self):
        return dict(sorted(self.items()))

    def snapshots(self):
        return [snapshot for dataset in self.values() for snapshot in dataset.snapshots]

    def origins(self):
        return {dataset.origin for dataset in self.values()}

    def create(self, name, origin=None, local=None):
        assert name not in self
        assert parent_of(name) in (*self, "", BOX)
        assert not origin or origin in (snapshot.name for snapshot in self.snapshots())
        properties = {"origin": origin} if origin else {}
        self[name] = Dataset(name, next(self.numbers), (), (), properties, local or {})

    def snapshot(self, name, label, guid=None):
        assert not self[name].snapshot(label)
        snapshot = Version(name, label, guid or next(self.numbers), next(self.numbers))
        self[name] = self[name]._replace(snapshots=(*self[name].snapshots, snapshot))

    def set_properties(self, changes):
        for name, values in changes.items():
            self[name] = self[name]._replace(local=self[name].local | values)

    def prune(self, snapshot_name):
        assert snapshot_name not in self.origins()
        dataset = self[dataset_of(snapshot_name)]
        kept = tuple(s for s in dataset.snapshots if s.name != snapshot_name)
        self[dataset.name] = dataset._replace(snapshots=kept)

    def copy(self, snapshot, name):
        """What `zfs send | zfs receive` makes: another dataset with the same GUID in its past."""
        self.create(name)
        self.snapshot(name, snapshot.label, snapshot.guid)

    def rollback(self, snapshot):
        self._put(self[snapshot.dataset], self._versions(snapshot.dataset, 0, snapshot.txg))

    def rename(self, old, new):
        assert new not in self
        assert parent_of(new) in (*self, BOX)
        assert not is_within(new, old)

        def moved(name):
            return new + name.removeprefix(old) if is_within(dataset_of(name), old) else name

        datasets = [(dataset, self._versions(name)) for name, dataset in self.items()]
        self.clear()
        for dataset, versions in datasets:
            origin = {"origin": moved(dataset.origin)} if dataset.origin else {}
            self._put(dataset._replace(name=moved(dataset.name), properties=origin), versions)

    def promote(self, name):
        clone = self[name]
        parent = self[dataset_of(clone.origin)]
        fork = parent.snapshot(clone.origin.partition("@")[2])
        moving = self._versions(parent.name, 0, fork.txg)
        new_names = {v.name: v._replace(dataset=name).name for v in moving}
        self._put(clone._replace(properties=parent.properties), moving + self._versions(name))
        parent = parent._replace(properties={"origin": fork.name})
        self._put(parent, self._versions(parent.name, fork.txg + 1))
        for dataset in list(self.values()):
            if dataset.origin in new_names:
                self[dataset.name] = dataset._replace(
                    properties={"origin": new_names[dataset.origin]}
                )

    def _versions(self, name, first=0, last=float("inf")):
        return [v for v in self[name].snapshots + self[name].bookmarks if first <= v.txg <= last]

    def _put(self, dataset, versions):
        versions = sorted((v._replace(dataset=dataset.name) for v in versions), key=lambda v: v.txg)
        self[dataset.name] = dataset._replace(
            snapshots=tuple(v for v in versions if not v.is_bookmark),
            bookmarks=tuple(v for v in versions if v.is_bookmark),
        )


class Story:
    """A source and a target, and the runs between them."""

    def __init__(self, full_rights=False, keep=None):
        numbers = count(1)
        self.here, self.there = Listing(numbers), Listing(numbers)
        self.rights = FULL_RIGHTS if full_rights else frozenset(MINIMAL_RIGHTS)
        self.keep, self.now, self.partial = keep, 0, {}
        self.here.create(TOP)

    def tick(self, prefix="auto"):
        self.now += 3600
        return stamped(prefix, self.now)

    def source(self):
        return Source("id", Owner("machine", TOP), Scope(TOP), self.here.tree())

    def remote(self):
        return Remote(Dataset(BOX, 0), ROOT, self.there.tree(), self.rights, self.partial)

    def plan(self):
        return plan_replication(self.source(), self.remote(), Exceptions())

    def keep_aside(self):
        self.there.set_properties(aside_stamps(self.plan().conflicts))

    def replicate(self):
        plan = self.plan()
        bases = dict(plan.bases)
        for transfer in plan.transfers:
            assert not transfer.force
            if transfer.creates:
                self.there.create(transfer.replica, transfer.origin, transfer.properties)
            for step in transfer.steps:
                replica = self.there[transfer.replica]
                starts = replica.snapshots or [
                    s for s in self.there.snapshots() if s.name == replica.origin
                ]
                assert (step.base.guid in [s.guid for s in starts]) if step.base else not starts
                self.there.snapshot(replica.name, step.snapshot.label, step.snapshot.guid)
                bases[transfer.dataset.name] = step.snapshot
        for name, dataset in self.here.items():
            if name in bases or any(base.dataset == name for base in bases.values()):
                marks = {
                    base._replace(is_bookmark=True, label=f"{bookmark_prefix('id', 0)}{base.guid}")
                    for base in bases.values()
                    if base.dataset == name
                }
                self.here[name] = dataset._replace(bookmarks=tuple(marks))

        self.before_tidy = self.there.tree()
        self.unsettled = plan.unsettled({transfer.dataset.name for transfer in plan.transfers})
        tidy = plan_tidy(self.source(), self.remote(), self.unsettled, self.keep, self.now)
        self.there.set_properties(tidy.properties)
        for name in tidy.expired:
            self.there.prune(name)
        for name in tidy.promotions:
            self.there.promote(name)
        for old, new in tidy.renames:
            self.there.rename(old, new)
        return plan, tidy
