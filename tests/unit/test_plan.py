"""Single decisions of the replication planner that are hard to stage on real pools."""

import pytest

from lpreserver.replication import stamps
from lpreserver.replication.removal import leftovers
from tests.unit.histories import ROOT, TOP, Story
from zfscore import lzc
from zfscore.errors import Problem
from zfscore.model import ResumePoint


def replicated(*labels):
    story = Story()
    for label in labels:
        story.here.snapshot(TOP, label)
    story.replicate()
    return story


@pytest.mark.parametrize(("flags", "resumed"), [(lzc.RAW, True), (lzc.COMPRESSED, False)])
def test_a_token_cannot_make_an_encrypted_dataset_travel_as_plain_text(flags, resumed):
    story = replicated("1")
    story.here.snapshot(TOP, "2")
    story.here[TOP] = story.here[TOP]._replace(properties={"encryptionroot": TOP})
    first, second = story.here[TOP].snapshots
    story.partial = {ROOT: ResumePoint(second.guid, first.guid, 1, 0, 0, flags)}
    plan = story.plan()
    assert bool(plan.transfers[0].steps[0].resume) == resumed
    assert plan.stale == ([] if resumed else [ROOT])


def test_a_dataset_that_is_a_clone_of_its_own_child_is_sent_first():
    story = Story()
    story.here.snapshot(TOP, "1")
    story.here.create("tank/child", origin="tank@1")
    story.here.promote("tank/child")
    story.here.snapshot(TOP, "2")
    plan, _ = story.replicate()
    assert [transfer.replica for transfer in plan.transfers] == [ROOT, f"{ROOT}/child"]


def test_a_restored_source_with_new_dataset_guids_carries_on():
    story = replicated("1")
    story.here[TOP] = story.here[TOP]._replace(guid=999, bookmarks=())
    story.here.snapshot(TOP, "2")
    plan, _ = story.replicate()
    assert [(step.base.label, step.snapshot.label) for step in plan.transfers[0].steps] == [
        ("1", "2")
    ]
    assert stamps.stamp_of(story.there[ROOT]) == (999, "live", True)


def test_retention_keeps_every_part_of_a_restore_point_of_the_whole_tree():
    story = Story(keep=2)
    story.here.create("tank/busy")
    nightly = story.tick()
    story.here.snapshot(TOP, nightly)
    labels = [nightly, *(story.tick() for _ in range(4))]
    for label in labels:
        story.here.snapshot("tank/busy", label)
    story.replicate()
    assert [s.label for s in story.there[f"{ROOT}/busy"].snapshots] == [nightly, *labels[-2:]]


def test_a_stamp_of_a_later_format_stops_the_run():
    story = replicated("1")
    story.there[ROOT] = story.there[ROOT]._replace(local={stamps.STAMP: "2 something else"})
    with pytest.raises(Problem, match="newer lpreserver"):
        story.plan()


def nightly(story, nights):
    for _ in range(nights):
        label = story.tick()
        for name in story.here:
            story.here.snapshot(name, label)
        story.replicate()


def test_children_keep_their_part_of_the_restore_points_of_a_stopped_top():
    story = Story(keep=3)
    story.here.create("tank/busy")
    nightly(story, 3)
    before = set(story.there.snapshots())
    story.here.rollback(story.here[TOP].snapshots[0])
    for _ in range(5):
        story.here.snapshot("tank/busy", story.tick())
    plan, _ = story.replicate()
    assert plan.stopped == {TOP}
    assert before <= set(story.there.snapshots())


@pytest.mark.parametrize("name", ["tank/home", "tank/home-restored"])
def test_a_restored_source_does_not_empty_its_backup(name):
    story = Story(full_rights=True, keep="source")
    story.here.snapshot(TOP, "start")
    story.here.create("tank/home")
    for _ in range(5):
        story.here.snapshot("tank/home", story.tick())
    story.replicate()
    before = {snapshot.guid for snapshot in story.there.snapshots()}
    story.here.copy(story.here.pop("tank/home").snapshots[-1], name)
    for _ in range(3):
        story.here.snapshot(name, story.tick())
        story.replicate()
    assert before <= {snapshot.guid for snapshot in story.there.snapshots()}


def test_an_encrypted_copy_is_sent_in_full():
    story = replicated("1")
    story.here.copy(story.here[TOP].snapshots[0], "tank/secret")
    secret = story.here["tank/secret"]
    story.here[secret.name] = secret._replace(properties={"encryptionroot": secret.name})
    (transfer,) = story.plan().transfers
    assert (transfer.origin, transfer.steps[0].base) == (None, None)


def test_what_was_kept_aside_is_no_leftover_until_it_has_a_successor():
    story = Story()
    story.here.create("tank/a")
    nightly(story, 2)
    story.here.rollback(story.here["tank/a"].snapshots[0])
    story.keep_aside()
    story.replicate()
    assert leftovers(story.source(), story.remote(), gone=True, kept_aside=True) == set()
    nightly(story, 1)
    assert leftovers(story.source(), story.remote(), gone=True, kept_aside=True) == {f"{ROOT}/a"}


def test_the_backup_of_a_lost_pool_is_no_leftover():
    story = Story()
    story.here.create("tank/home")
    nightly(story, 1)
    story.here.clear()
    story.here.create(TOP)
    story.here.snapshot(TOP, "new")
    plan, tidy = story.replicate()
    assert ([conflict.kind for conflict in plan.conflicts], tidy.newly_gone) == (["recreated"], [])
    assert leftovers(story.source(), story.remote(), gone=True, kept_aside=True) == set()
