"""Single decisions of the replication planner that are hard to stage on real pools."""

import pytest

from lpreserver.replication import stamps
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
