"""A folder that is overwritten has each file either as it was or whole."""

import os
from pathlib import Path

import pytest

from lpreserver.files import copying
from zfscore.errors import Problem


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


@pytest.fixture
def folders(tmp_path):
    for name, files in [("old", ["a", "in/b", "gone/c"]), ("live", ["a", "in/b", "added"])]:
        for file in (tmp_path / name / file for file in files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(name)
    return tmp_path / "old", tmp_path / "live"


def test_a_merge_restores_folders_too_and_keeps_additions(folders):
    old, live = folders
    for folder in (old / "in", old / "gone", old):
        folder.chmod(0o550)
        os.utime(folder, (5, 5))
    copying.put_copy({Path(): old}, live)
    assert contents(live) == contents(old) | {"added": "live"}
    for folder in (live / "in", live / "gone", live):
        assert (folder.stat().st_mode & 0o777, folder.stat().st_mtime) == (0o550, 5)


def test_a_conflict_deep_inside_changes_nothing(folders):
    old, live = folders
    (live / "in/b").unlink()
    (live / "in/b").mkdir()
    before = contents(live)
    with pytest.raises(Problem, match="in/b is a folder"):
        copying.put_copy({Path(): old}, live)
    assert contents(live) == before
