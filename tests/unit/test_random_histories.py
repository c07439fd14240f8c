"""Whatever the admin does to the source, no plan costs the target a snapshot it should keep."""

from hypothesis import given, note, settings
from hypothesis import strategies as st

from lpreserver.replication.stamps import stamp_of
from tests.unit.histories import ROOT, TOP, Story
from zfscore.names import dataset_of, is_within, parent_of

HARMLESS = [*["create", "promote", "replicate"] * 2, *["snapshot"] * 3, "prune", "rename"]
# Only these are allowed to stop a dataset.
REWRITING = ["rollback", "destroy", "restore_a_copy", "keep_aside"]


class Admin:
    def __init__(self, story, chance, rewrites):
        self.story, self.chance, self.rewrites = story, chance, rewrites
        self.here, self.there = story.here, story.there

    def pick(self, items):
        return self.chance.choice(sorted(items)) if items else None

    def new_name(self):
        return f"{self.pick(self.here)}/{self.pick('abc')}"

    def create(self):
        origin = self.chance.random() < 0.7 and self.pick(self.here.snapshots())
        if (name := self.new_name()) not in self.here:
            self.here.create(name, origin and origin.name)

    def snapshot(self):
        """A snapshot stands for a write too: the planner takes each one for new data."""
        top = self.pick([TOP, self.pick(self.here)])
        label = self.story.tick(self.pick(["auto", "mine"]))
        for name in self.pick([[top], [name for name in self.here if is_within(name, top)]]):
            self.here.snapshot(name, label)

    def prune(self):
        if name := self.pick({s.name for s in self.here.snapshots()} - self.here.origins()):
            self.here.prune(name)

    def promote(self):
        if name := self.pick([dataset.name for dataset in self.here.values() if dataset.origin]):
            theirs = {s.label for s in self.here[dataset_of(self.here[name].origin)].snapshots}
            if theirs.isdisjoint(s.label for s in self.here[name].snapshots):
                self.here.promote(name)

    def rename(self):
        old, new = self.pick(self.here), self.new_name()
        if new not in self.here and not is_within(new, old):
            self.here.rename(old, new)

    def rollback(self):
        if snapshot := self.pick(self.here.snapshots()):
            later = {s.name for s in self.here[snapshot.dataset].snapshots if s.txg > snapshot.txg}
            if later.isdisjoint(self.here.origins()):
                self.here.rollback(snapshot)

    def destroy(self):
        origins = {dataset_of(origin) for origin in self.here.origins() if origin}
        if name := self.pick(self.here.keys() - {TOP, *map(parent_of, self.here), *origins}):
            del self.here[name]

    def restore_a_copy(self):
        snapshot, name = self.pick(self.there.snapshots()), self.new_name()
        if snapshot and name not in self.here:
            self.here.copy(snapshot, name)

    def keep_aside(self):
        self.story.keep_aside()
        self.replicate()

    def replicate(self):
        plan, tidy = self.story.replicate()
        arrived = [s for dataset in self.story.before_tidy.values() for s in dataset.snapshots]
        after = {snapshot.guid for snapshot in self.there.snapshots()}
        for snapshot in arrived:
            assert snapshot.guid in after or snapshot.name in tidy.expired
            assert snapshot.name not in tidy.expired or self.has_expired(snapshot, tidy.properties)

        assert self.rewrites or not plan.stopped
        assert not self.there or ROOT in self.there
        if self.story.keep is None:
            for dataset in self.here.values():
                if dataset.snapshots and dataset.name not in plan.stopped:
                    assert dataset.snapshots[-1].guid in after
            if not self.rewrites:
                assert len(arrived) == len(after), "a snapshot was sent twice"
                assert self.story.plan().transfers == []

    def has_expired(self, snapshot, changes):
        """The retention, worked out independently of the planner."""
        keep, replica = self.story.keep, self.story.before_tidy[snapshot.dataset]
        newer = [s for s in replica.snapshots if s.txg > snapshot.txg and s.label[:4] == "auto"]
        stamp = stamp_of(replica._replace(local=replica.local | changes.get(replica.name, {})))
        healthy = {d.guid for d in self.here.values() if d.name not in self.story.unsettled}
        if keep is None or not newer or snapshot.label[:4] != "auto":
            return False
        if stamp.role == "aside" or stamp.source_guid not in healthy:
            return False
        if keep == "source":
            return snapshot.guid not in {s.guid for s in self.here.snapshots()}
        return len(newer) >= keep


@settings(max_examples=2000)
@given(
    chance=st.randoms(use_true_random=True),
    length=st.sampled_from([8, 15, 60]),
    rewrites=st.booleans(),
    full_rights=st.booleans(),
    keep=st.sampled_from([None, None, 1, 3, "source"]),
)
def test_random_histories(chance, length, rewrites, full_rights, keep):
    admin = Admin(Story(full_rights, keep), chance, rewrites)
    actions = [*chance.choices(HARMLESS + REWRITING * rewrites, k=length), "replicate"]
    note(actions)
    for action in actions:
        getattr(admin, action)()
