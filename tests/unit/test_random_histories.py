"""Whatever the admin does to the source, no plan costs the target a snapshot it should keep."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from lpreserver.replication.resolve import aside_stamps
from tests.unit.histories import ROOT, TOP, Story
from zfscore.names import dataset_of, is_within, parent_of

picks = st.integers(0, 30)
leaves = st.sampled_from("abc")


def pick(items, number):
    items = sorted(items)
    return items[number % len(items)] if items else None


class Admin(RuleBasedStateMachine):
    @initialize(full_rights=st.booleans(), keep=st.sampled_from([None, None, 1, 3, "source"]))
    def begin(self, full_rights, keep):
        self.story = Story(full_rights, keep)
        self.here, self.there = self.story.here, self.story.there
        # Whether anything has happened that is allowed to stop a dataset.
        self.rewritten = False

    @rule(parent=picks, leaf=leaves, origin=st.none() | picks)
    def create_or_clone(self, parent, leaf, origin):
        name = f"{pick(self.here, parent)}/{leaf}"
        snapshot = None if origin is None else pick(self.here.snapshots(), origin)
        if name not in self.here:
            self.here.create(name, snapshot and snapshot.name)

    @rule(top=st.just(0) | picks, recursive=st.booleans(), prefix=st.sampled_from(["auto", "mine"]))
    def write_and_snapshot(self, top, recursive, prefix):
        top, label = pick(self.here, top), self.story.tick(prefix)
        for name in [name for name in self.here if is_within(name, top)] if recursive else [top]:
            self.here.snapshot(name, label)

    @rule(number=picks)
    def prune(self, number):
        snapshot = pick(self.here.snapshots(), number)
        if snapshot and snapshot.name not in self.here.origins():
            self.here.prune(snapshot.name)

    @rule(number=picks)
    def promote(self, number):
        if name := pick([d.name for d in self.here.values() if d.origin], number):
            theirs = {s.label for s in self.here[dataset_of(self.here[name].origin)].snapshots}
            if theirs.isdisjoint(s.label for s in self.here[name].snapshots):
                self.here.promote(name)

    @rule(number=picks, parent=picks, leaf=leaves)
    def rename(self, number, parent, leaf):
        old, new = pick(self.here, number), f"{pick(self.here, parent)}/{leaf}"
        if new not in self.here and not is_within(new, old):
            self.here.rename(old, new)

    @rule(number=picks)
    def rollback(self, number):
        if snapshot := pick(self.here.snapshots(), number):
            later = {s.name for s in self.here[snapshot.dataset].snapshots if s.txg > snapshot.txg}
            if later.isdisjoint(self.here.origins()):
                self.here.rollback(snapshot)
                self.rewritten = True

    @rule(number=picks)
    def destroy(self, number):
        needed = {
            TOP,
            *map(parent_of, self.here),
            *(dataset_of(o) for o in self.here.origins() if o),
        }
        if name := pick(self.here.keys() - needed, number):
            del self.here[name]
            self.rewritten = True

    @rule()
    def keep_aside(self):
        for name, changes in aside_stamps(self.story.plan().conflicts).items():
            self.there[name] = self.there[name]._replace(local=self.there[name].local | changes)
        self.replicate()

    @rule()
    def replicate(self):
        before = {snapshot.guid for snapshot in self.there.snapshots()}
        plan, tidy = self.story.replicate()
        arrived = [s for dataset in self.story.before_tidy.values() for s in dataset.snapshots]
        after = {snapshot.guid for snapshot in self.there.snapshots()}

        assert before <= {snapshot.guid for snapshot in arrived}
        for snapshot in arrived:
            assert snapshot.guid in after or self.has_expired(snapshot)
        assert plan.stale == []
        assert self.rewritten or not plan.stopped
        for dataset in self.here.values():
            if dataset.snapshots and dataset.name not in plan.stopped and not self.story.keep:
                assert dataset.snapshots[-1].guid in after
        if not self.rewritten and not self.story.keep:
            assert len(arrived) == len(after), "a snapshot was sent twice"
            assert self.story.plan().transfers == []
        assert not self.there or ROOT in self.there
        assert self.story.keep or not tidy.expired

    def has_expired(self, snapshot):
        """The retention, worked out independently of the planner."""
        keep, siblings = self.story.keep, self.story.before_tidy[snapshot.dataset].snapshots
        newer = [s for s in siblings if s.txg > snapshot.txg and s.label.startswith("auto")]
        if keep is None or not newer or not snapshot.label.startswith("auto"):
            return False
        if keep == "source":
            return snapshot.guid not in {s.guid for s in self.here.snapshots()}
        return len(newer) >= keep

    def teardown(self):
        if hasattr(self, "story"):
            self.replicate()


TestRandomHistories = Admin.TestCase
TestRandomHistories.settings = settings(max_examples=300, stateful_step_count=40)
