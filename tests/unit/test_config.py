import pytest
import tomlkit

from lpreserver.config import read, values
from lpreserver.config.edit import Editor, route_from
from lpreserver.config.model import Login, Schedule
from lpreserver.timing import Timing
from zfscore.errors import Problem

CLEAN = """\
version = 1

[settings]
emailopts = "ERRORS"

# Nightly.
[[schedule]]
dataset = "tank"
frequency = "daily@22"
keep = 10  # ten nights

[[target]]
dataset = "tank"
host = "backupsys"
user = "backupuser"
remote = "pool/backups"
name = "myhost"
time = "sync"
bwlimit = "10M"

[snapshot-exclude]
tank = ["tank/tmp"]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "FILE", tmp_path / "config.toml")

    def write_and_load(content):
        read.FILE.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read.load()

    return write_and_load


def test_format_1(load):
    config = load(CLEAN)
    assert config.schedules == (Schedule("tank", Timing("daily@22", hour=22), 10),)
    (route,) = config.routes
    assert (route.id, route.login) == ("8946d175", Login("backupsys", "backupuser", 22))
    assert (route.root, route.bwlimit, route.keep) == ("pool/backups/myhost", 10 << 20, None)
    scope = config.scope("snapshot-exclude", "tank")
    names = ["tank", "tank1", "tank/tmp", "tank/tmp/x", "tank/tmpfiles"]
    assert list(filter(scope.covers, names)) == ["tank", "tank/tmpfiles"]


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n  "),
        CLEAN.replace("keep = 10", 'Keep = " 10"').replace("[[schedule]]", "[[Schedule]]"),
        CLEAN.replace("daily@22", " Daily ").replace("ERRORS", "error").replace("10M", "10 mb/s"),
        CLEAN.replace("pool/backups", "pool/backups/").replace('["tank/tmp"]', '["tmp"]'),
    ],
)
def test_a_file_as_people_type_it(load, typed):
    assert load(typed) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("keep", "kepe"), "'kepe' is unknown"),
        (CLEAN.replace("keep = 10", "keep = 0"), "not a number of snapshots"),
        (CLEAN.replace("keep = 10", "keep = true"), "not a number of snapshots"),
        (CLEAN.replace("version = 1", "version = 2"), "format version 2"),
        (CLEAN.replace("[[schedule]]", "[schedule]"), r"written as \[\[schedule\]\]"),
        (CLEAN.replace('host = "backupsys"\n', ""), "'host' is missing"),
        (CLEAN.replace("backupsys", "-oProxyCommand=x"), "not a host name"),
        (CLEAN + '[[schedule]]\ndataset = "tank"\nfrequency = "auto"', "earlier entry"),
        (CLEAN + "oops", "at end of document"),
        (CLEAN.encode("utf-16"), "utf-8"),
        ("#" * (2 << 20), "larger than"),
        ("a = " + "[" * 5000, "mistake"),
    ],
    ids=range(12),
)
def test_a_mistake_is_named(load, content, cause):
    with pytest.raises(Problem, match=cause):
        load(content)


def test_editing_keeps_comments_and_spelling():
    editor = Editor(CLEAN.replace("keep", "Keep"))
    editor.put_schedule(editor.config.schedules[0]._replace(keep=3))
    editor.set("email", ("me@example.org",))
    text = tomlkit.dumps(editor.document)
    assert "# Nightly." in text
    assert "Keep = 3  # ten nights" in text
    assert read.parse(text).settings.email == ("me@example.org",)


def test_adding_a_target_again_changes_only_what_is_given():
    config = read.parse(CLEAN)
    given = {"dataset": "tank", "host": "backupsys", "user": "backupuser", "remote": "pool/backups"}
    route = route_from(config, given | {"time": "sync", "keep": "5"})
    assert route == config.routes[0]._replace(keep=5)
    assert route_from(config, given | {"time": "sync", "name": "other"}).id != route.id


@pytest.mark.parametrize("address", ["a@b\n* * * * * root x", "-oQ/tmp", "a b@c", "a%b@c"])
def test_an_address_cannot_leave_its_line_in_the_cron_file(address):
    with pytest.raises(Problem):
        values.addresses(address)
