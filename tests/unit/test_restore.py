"""What a restore chooses and plans, on plain data."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpreserver.restore.backup import Backup, Description, Entry, Snapshot
from lpreserver.restore.moments import Moment, parse_moment
from lpreserver.restore.plan import Restoration, plan_fetch
from lpreserver.restore.state import Archive
from tests.unit.histories import ROOT, TOP, Listing, Story
from tests.unit.test_random_histories import HARMLESS, Admin
from zfscore.errors import Problem


class Recorded(Story):
    """Leaves a record on the top's new snapshots, as a run does. GUIDs serve as the clock."""

    def __init__(self, full_rights=False):
        super().__init__(full_rights)
        self.records = {}

    def snapshot_all(self):
        label = self.tick()
        # The top last, so that no dataset of that moment is younger than its snapshot.
        for name in sorted(self.here, reverse=True):
            self.here.snapshot(name, label)
        return label

    def replicate(self):
        outcome = super().replicate()
        entries = [
            Entry(d.guid, d.name, "filesystem", d.origin, None, {}, d.guid, _newest(d))
            for d in sorted(self.here.values(), key=lambda d: d.name.split("/"))
        ]
        record = Description("host", TOP, [], {"features": ["large_blocks"]}, entries)
        for snapshot in self.there[ROOT].snapshots if ROOT in self.there else ():
            self.records.setdefault(snapshot.name, record)
        return outcome

    def archive(self, size=1, top=None):
        snapshots = {
            s.name: Snapshot(s, s.guid, 1, size, s.name in self.records)
            for s in self.there.snapshots()
        }
        return Archive(Backup(ROOT, 0, self.there.tree(), snapshots), self.records.get, top)


def _newest(dataset):
    return dataset.snapshots[-1].guid if dataset.snapshots else 0


def receive(pool, transfer, steps):
    if transfer.creates and not transfer.force:
        pool.create(transfer.replica, transfer.origin)
    assert not transfer.force or (transfer.replica == "new" and not pool["new"].snapshots)
    for step in steps:
        own = pool[transfer.replica].snapshots[-1:]
        starts = own or [s for s in pool.snapshots() if s.name == transfer.origin]
        assert [s.guid for s in starts] == ([step.base.guid] if step.base else [])
        pool.snapshot(transfer.replica, step.snapshot.label, step.snapshot.guid)


@settings(max_examples=400)
@given(
    chance=st.randoms(use_true_random=True),
    full_rights=st.booleans(),
    size=st.sampled_from([1, 1 << 30]),
)
def test_any_recorded_state_comes_back_whole_however_it_is_cut(chance, full_rights, size):
    story, points = Recorded(full_rights), {}
    story.snapshot_all()
    admin = Admin(story, chance, rewrites=False)
    # Nothing is pruned, so each point stays complete; and the top is never made a clone.
    actions = [action for action in HARMLESS if action not in ("prune", "promote")]
    for _ in range(3):
        for action in chance.choices(actions, k=6):
            getattr(admin, action)()
        for name, dataset in story.here.items():
            if (
                dataset.origin
                and not dataset.origin.startswith(f"{TOP}@")
                and chance.random() < 0.2
            ):
                if not dataset.snapshots:
                    story.here.promote(name)
                break
        label = story.snapshot_all()
        points[label] = {name: _newest(dataset) for name, dataset in story.here.items()}
        story.replicate()

    archive = story.archive(size)
    for moment, expected in [
        (None, points[label]),
        *((Moment(k, None), v) for k, v in points.items()),
    ]:
        state = archive.choose(moment)
        assert {entry.name: last.guid for entry, last in state.members} == expected
        job, pool = (
            Restoration(
                archive.backup, state, "new", with_origins=True, with_history=chance.random() < 0.7
            ),
            Listing(story.here.numbers),
        )
        pool.create("new")
        while (plan := plan_fetch(job, pool.tree(), {})).transfers:
            *whole, cut = plan.transfers[: chance.randint(1, len(plan.transfers))]
            for transfer in whole:
                receive(pool, transfer, transfer.steps)
            receive(pool, cut, cut.steps[: chance.randint(1, max(1, len(cut.steps)))])
        assert {name: _newest(pool[place]) for name, place in plan.places.items()} == expected
        assert len(pool.snapshots()) == len({snapshot.guid for snapshot in pool.snapshots()})


def test_a_replication_that_was_cut_gives_the_state_before_it():
    story = Recorded()
    story.here.create(f"{TOP}/home")
    first = story.snapshot_all()
    story.replicate()
    second = story.snapshot_all()
    story.replicate()
    story.there.prune(f"{ROOT}/home@{second}")

    state = story.archive().choose(None)
    assert {last.label for _, last in state.members} == {first}
    assert "lacks tank/home" in state.notes[0]
    with pytest.raises(Problem, match=f"lacks tank/home.*before it is @{first}"):
        story.archive().choose(Moment(second, None))


def test_the_newest_state_has_a_busier_child_at_its_newest():
    story = Recorded()
    story.here.create(f"{TOP}/home")
    story.snapshot_all()
    story.here.snapshot(f"{TOP}/home", "later")
    story.here.create(f"{TOP}/new")
    story.replicate()
    state = story.archive().choose(None)
    assert state.members[1].last.label == "later"
    assert state.notes == ["tank/new had no snapshot by then, and is left out."]


def test_a_record_without_the_later_keys_still_restores():
    story = Recorded()
    story.here.create(f"{TOP}/home")
    label = story.snapshot_all()
    story.replicate()
    for name, record in story.records.items():
        story.records[name] = record._replace(entries=[Entry(*e[:6]) for e in record.entries])
    assert [last.label for _, last in story.archive().choose(None).members] == [label, label]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2027-03-31 14:30:05Z", "2027-03-31 14:30:05"),
        (" 2027-03-31t14:30 +02:00 ", "2027-03-31 12:30:59"),
        ("2027-03-31 UTC", "2027-03-31 23:59:59"),
        ("2 Hours ago", "1970-01-02 01:46:40"),
        ("yesterday", "1970-01-01 03:46:40"),
    ],
)
def test_times(typed, expected):
    assert f"{datetime.fromtimestamp(parse_moment(typed, 100_000).time, UTC):%F %T}" == expected


@pytest.mark.parametrize("typed", ["2027-02-30", "2027-03-31 25:00", "a/b", ""])
def test_what_is_no_time(typed):
    with pytest.raises(Problem, match="is not a time"):
        parse_moment(typed, 0)


def replicated_with(*children):
    story = Recorded(full_rights=True)
    for child in children:
        story.here.create(f"{TOP}/{child}")
    label = story.snapshot_all()
    story.replicate()
    return story, label


def test_a_source_that_was_restored_can_be_restored_from_the_same_point():
    story, label = replicated_with("home")
    ((name, before),) = story.records.items()
    for dataset in list(story.here.values()):
        story.here[dataset.name] = dataset._replace(guid=next(story.here.numbers))
    story.records.clear()
    story.replicate()
    merged = before._replace(entries=before.entries + story.records[name].entries)
    for story.records[name] in (before, merged):
        for moment in (None, Moment(label, None)):
            state = story.archive().choose(moment)
            assert [(e.name, last.label) for e, last in state.members] == [
                (TOP, label),
                ("tank/home", label),
            ]


def test_a_removed_replica_stands_in_the_way_only_until_that_is_allowed():
    story, _ = replicated_with("home", "old")
    del story.there[f"{ROOT}/old"]
    with pytest.raises(Problem, match="lacks tank/old"):
        story.archive().choose(None)
    state = story.archive().choose(None, allow_missing=True)
    assert [entry.name for entry, _ in state.members] == [TOP, "tank/home"]


def test_a_dataset_is_found_before_its_rename_and_after_its_last_record():
    story, first = replicated_with("before", "gone")
    story.here.rename("tank/before", "tank/after")
    del story.here["tank/gone"]
    story.snapshot_all()
    story.replicate()
    state = story.archive(top="tank/after").choose(Moment(first, None))
    assert [last.name for _, last in state.members] == [f"{ROOT}/after@{first}"]

    story.there.prune(f"{ROOT}@{first}")
    state = story.archive(top="tank/gone").choose(None)
    assert [last.name for _, last in state.members] == [f"{ROOT}/gone@{first}"]
