"""What counts as a problem, and when the admin hears of it."""

from hypothesis import given
from hypothesis import strategies as st

from lpreserver import lastrun, store
from lpreserver.config import read
from lpreserver.config.model import Settings
from lpreserver.health import delivery, ledger, outbox
from lpreserver.health.alerts import CRITICAL, TITLES, WARNING, Alert, find_alerts
from lpreserver.health.facts import Facts
from lpreserver.lastrun import LastRun
from lpreserver.retention import stamped
from lpreserver.timing import DAY, HOUR
from zfscore.condition import Condition
from zfscore.model import Dataset, Version
from zfscore.vdevs import Scan, Topology

NOW = 1_900_000_000
FULL = Alert("space", "tank", WARNING, "tank is 80% full.")
CONFIG = """
[[schedule]]
dataset = "tank"
frequency = "daily"
keep = 5
[[target]]
dataset = "tank"
remote = "usb"
name = "me"
time = "sync"
id = "00000001"
[[scrub]]
pool = "tank"
"""


def told(timeline):
    """Checks at each time, and returns what was news when."""
    entries, heard = [], []
    for now, alerts in timeline:
        entries, news = ledger.update(entries, alerts, NOW + now)
        heard += [(now, occasion) for occasion, _ in news]
    return heard


def test_a_lasting_problem_is_told_once_then_daily_then_as_over():
    timeline = [(hour * HOUR, [FULL] if hour < 50 else []) for hour in range(60)]
    assert told(timeline) == [
        (0, "new"),
        (DAY, "reminder"),
        (2 * DAY, "reminder"),
        (50 * HOUR, "recovery"),
    ]


def test_a_graver_problem_or_another_cause_does_not_wait_for_the_reminder():
    graver = FULL._replace(level=CRITICAL)
    other = graver._replace(cause="other")
    timeline = [(0, [FULL]), (1, [graver]), (2, [other]), (2 * HOUR, [other])]
    assert told(timeline) == [(0, "new"), (1, "new"), (2 * HOUR, "new")]


@given(st.lists(st.booleans(), max_size=120))
def test_flapping_makes_few_mails_and_the_last_one_is_true(states):
    states = [*states, *states[-1:] * 130]
    heard = told([(n * 30, [FULL] * is_wrong) for n, is_wrong in enumerate(states)])
    assert len(heard) <= 4
    assert bool(heard) == any(states)
    assert not heard or (heard[-1][1] != "recovery") == states[-1]


def test_what_could_not_be_looked_at_has_not_recovered():
    entries, _ = ledger.update([], [FULL], NOW)
    assert ledger.update(entries, [], NOW + 1, unknown=["space"]) == (entries, [])


def kinds(snapshot=HOUR, replica=HOUR, scrub=DAY, settings=CONFIG, **run):
    """The problems of a machine whose jobs last succeeded that long ago."""
    newest = Version("tank", stamped("auto", NOW - snapshot), 1, 1)
    pool = Condition("ONLINE", Topology("tank", 1, [], None, 0, Scan(False, 1, NOW - scrub)))
    runs = {"00000001": LastRun(NOW - 1, succeeded=NOW - replica, **run)}
    facts = Facts(NOW, 0, {"tank": Dataset("tank", 1, (newest,))}, {"tank": pool}, runs, {}, [])
    facts = facts._replace(snapshotted={"tank": NOW - snapshot})
    found = [alert.kind for alert in find_alerts(read.parse(settings), facts)]
    assert TITLES.keys() >= set(found)
    return found


def test_when_each_job_is_overdue():
    assert kinds(snapshot=25 * HOUR, replica=2 * DAY, scrub=8 * DAY) == []
    assert kinds(snapshot=27 * HOUR) == ["snapshot-overdue"]
    assert kinds(replica=2 * DAY + 2 * HOUR) == ["replication-overdue"]
    assert kinds(scrub=10 * DAY) == ["scrub-overdue"]
    assert kinds(replica=99 * DAY, settings=CONFIG.replace("sync", "manual")) == []
    assert kinds(replica=15 * DAY, settings=CONFIG.replace("sync", "plug")) == [
        "replication-overdue"
    ]


def test_a_failure_lasts_while_the_next_run_is_under_way():
    assert kinds(outcome="unfinished", message="No route.") == ["replication-failed"]
    assert kinds(outcome="unfinished") == kinds(outcome="paused") == []


def test_a_record_of_the_first_release_still_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    (tmp_path / "00000001.json").write_text(
        '{"version": 1, "started": 5.0, "outcome": "ok", "message": "", "complete": "a"}'
    )
    assert lastrun.load("00000001") == LastRun(5, "ok", "", "a", succeeded=5, since=5)
    lastrun.save("client", nothing_yet := LastRun(5, "ok", since=3))
    assert lastrun.load("client") == nothing_yet


def test_a_full_disk_forgets_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "VOLATILE", tmp_path / "run")
    monkeypatch.setattr(store, "FOLDER", tmp_path / "lib")
    store.FOLDER.touch()
    store.save("job", {"count": 1})
    assert store.load("job")["count"] == 1
    store.FOLDER.unlink()
    store.save("job", {"count": 2})
    assert store.load("job")["count"] == 2


def test_a_target_that_gets_no_new_snapshots_is_not_well():
    unscheduled = CONFIG[CONFIG.index("[[target]]") :].replace("sync", "03")
    assert kinds(snapshot=2 * DAY, settings=unscheduled) == []
    assert kinds(snapshot=3 * DAY, settings=unscheduled) == ["snapshot-overdue"]


def test_one_broken_service_neither_repeats_nor_blocks_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    monkeypatch.setattr("zfscore.locks.run_folder", lambda: tmp_path)
    (tmp_path / "services").write_text("good://secret\n# A comment.\nbad://secret\n")
    received = []

    def to_service(url, message):
        if url.startswith("bad"):
            raise OSError("It is down.")
        received.append(message.body)

    monkeypatch.setattr(delivery, "_to_service", to_service)
    for body in ("first", "second"):
        outbox.add([outbox.compose("Title", body)])
        (failure,) = delivery.flush(Settings(notify=str(tmp_path / "services")))
    assert received == ["first", "second"]
    assert [message.body for message in outbox.undelivered()] == received
    assert ("the bad service" in str(failure), "secret" in str(failure)) == (True, False)
