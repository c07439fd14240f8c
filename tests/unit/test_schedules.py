"""Times, retention and the cron file."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpreserver import cron, due, retention
from lpreserver.config.model import Config, Route, Schedule, Settings
from lpreserver.lastrun import LastRun
from lpreserver.snapshots.plan import is_due, still_lacking
from lpreserver.timing import parse_calendar, parse_frequency, parse_replication_time, parse_window
from zfscore.model import Dataset, Version

HOUR, DAY = 3600, 86400
BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2030, 6, 15, 12, 30, tzinfo=UTC).timestamp()


def taken_at(*times):
    return [Version("tank", retention.stamped("auto", time), n, n) for n, time in enumerate(times)]


def schedule(frequency):
    return Schedule("tank", parse_frequency(frequency), 10)


def snapshots_over(frequency, start, end, zone, taken=()):
    """Checks every five minutes, as cron does at most, and returns the new snapshots' times."""
    times = list(taken)
    for now in range(int(start), int(end), 300):
        if is_due(schedule(frequency), taken_at(*times[-3:]), now + 1, zone):
            times.append(now + 1)
    return times[len(taken) :]


@pytest.mark.parametrize(("day", "hours"), [((2030, 3, 31), 23), ((2030, 10, 27), 25)])
def test_r21_one_snapshot_per_period_when_the_clocks_change(day, hours):
    start = datetime(*day, tzinfo=BERLIN).timestamp()
    for frequency, expected in [("hourly", hours), ("30min", 2 * hours), ("daily@02", 1)]:
        times = snapshots_over(frequency, start, start + hours * HOUR, BERLIN, [start - 1])
        assert len({retention.stamped("auto", time) for time in times}) == len(times) == expected


def test_hours_are_local_also_in_a_zone_with_a_half_hour():
    zone = ZoneInfo("Asia/Kolkata")
    for frequency, expected in [("hourly", "19:00"), ("daily@22", "22:00")]:
        first = snapshots_over(frequency, NOW + 300, NOW + DAY, zone, [NOW])[0]
        assert f"{datetime.fromtimestamp(first, zone):%H:%M}" == expected


def test_a_week_of_downtime_is_made_up_once():
    assert snapshots_over("daily@22", NOW, NOW + 5 * HOUR, UTC, [NOW - 7 * DAY]) == [NOW + 1]


def test_r6_a_snapshot_from_the_future_does_not_stop_the_schedule():
    assert is_due(schedule("hourly"), taken_at(NOW + 999 * DAY), NOW, UTC)


def test_auto_thins_by_hour_day_and_month():
    times = range(int(NOW - 400 * DAY), int(NOW) + 1, 900)
    snapshots = taken_at(*times)
    doomed = set(retention.expired(snapshots, "auto", NOW))
    kept = [s.label[5:21] for s in snapshots if s not in doomed]
    assert kept[-7:] == [
        f"2030-06-15-{t}" for t in ("10-45", "11-15", "11-30", "11-45", "12-00", "12-15", "12-30")
    ]
    assert kept[:2] == ["2029-06-30-23-45", "2029-07-31-23-45"]


@given(st.lists(st.integers(-DAY, 800 * DAY), unique=True), st.integers(1, 5) | st.just("auto"))
def test_retention_spares_the_newest_and_is_stable(ages, keep):
    snapshots = [*taken_at(*(NOW - age for age in ages)), Version("tank", "auto-mine", 0, 99)]
    doomed = retention.expired(snapshots, keep, NOW)
    kept = [snapshot for snapshot in snapshots if snapshot not in doomed]
    assert kept[-2:] == snapshots[-2:]
    assert retention.expired(kept, keep, NOW) == []
    assert keep == "auto" or len(kept) == min(keep, len(ages)) + 1


@pytest.mark.parametrize(
    "label", ["auto-2030-06-15_12-30", "auto-2030-13-01-00-00-00", "auto-2030-06-15-12-30-00\n"]
)
def test_r10_only_the_exact_form_counts_as_scheduled(label):
    assert retention.scheduled_time(label) is None


def route(time):
    return Route("0" * 8, "tank", None, "backup", "host", parse_replication_time(time))


@pytest.mark.parametrize(
    ("time", "last_started", "expected"),
    [
        ("3", NOW - HOUR, False),
        ("3", NOW - DAY, True),
        ("3", NOW + DAY, True),
        ("10min", NOW - 1, True),
        ("sync", NOW - HOUR, False),
        ("sync", NOW - 3 * HOUR, True),
        ("manual", 0, False),
    ],
)
def test_when_a_route_is_due(time, last_started, expected):
    last = LastRun(last_started, "ok")
    assert due.is_due(route(time).time, last, NOW - 2 * HOUR, NOW, UTC) == expected


@pytest.mark.parametrize(
    ("frequencies", "expected"),
    [
        (["daily@22", "daily@3"], ["*/30 * * * *", "@reboot"]),
        (["15min", "20min"], ["*/5 * * * *", "@reboot"]),
        (["10s"], ["* * * * *", "@reboot"]),
        (["30min", "10min"], ["*/10 * * * *", "@reboot"]),
        (["auto"], ["*/5 * * * *", "@reboot"]),
        ([], []),
    ],
)
def test_cron_lines(frequencies, expected):
    text = cron.render(Config(schedules=tuple(map(schedule, frequencies))), "/usr/bin/python3")
    assert [line.partition(" root ")[0] for line in text.splitlines()[2:]] == expected


def test_an_odd_path_stays_text_in_the_cron_file():
    config = Config(Settings(email=("a@example.org", "b")), (schedule("hourly"),))
    assert cron.render(config, "/opt/100% sure/python").splitlines()[2:4] == [
        "MAILTO=a@example.org,b",
        r"*/30 * * * * root '/opt/100\% sure/python' -P -m lpreserver run-due --quiet",
    ]


def test_the_retries_of_a_failing_top_dataset_leave_its_children_alone():
    top, child = Dataset("tank", 1), Dataset("tank/a", 2, tuple(taken_at(NOW - HOUR)))
    config = Config(schedules=(schedule("daily@03"),))
    assert still_lacking(config, ["tank"], [top, child], {}, NOW, UTC) == [top]


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("weekly@7@00", "Sun 09 00"),
        ("Weekly@6", "Sat 08 22"),
        ("monthly@15@12", "Sat 15 12"),
        ("monthly@31@01", "Fri 31 01"),
        ("weekly", "Sat 08 12"),
        ("3", "Wed 12 12"),
    ],
)
def test_when_a_scrub_was_last_due(frequency, expected):
    start = parse_calendar(frequency).period_start(NOW, UTC)
    assert f"{datetime.fromtimestamp(start, UTC):%a %d %H}" == expected


def test_the_31st_is_the_last_day_of_a_shorter_month():
    start = parse_calendar("monthly@31@01").period_start(NOW + 20 * DAY, UTC)
    assert f"{datetime.fromtimestamp(start, UTC):%m-%d}" == "06-30"


@pytest.mark.parametrize(
    ("text", "hours"),
    [("19:00-02:00", [0, 1, 19, 20, 21, 22, 23]), ("1:30 - 4", [2, 3]), ("22-24", [22, 23])],
)
def test_the_hours_of_a_window(text, hours):
    assert [h for h in range(24) if parse_window(text).is_open(h * HOUR, UTC)] == hours


@given(st.integers(1, 400), st.builds(retention.Tiers, *[st.integers(0, 5)] * 7))
def test_pruning_by_tiers_as_it_goes_keeps_what_pruning_once_would(count, tiers):
    everything, kept = taken_at(*(NOW + n * 5 * HOUR for n in range(count))), []
    for snapshot in everything:
        doomed = retention.expired([*kept, snapshot], tiers, NOW)
        kept = [each for each in [*kept, snapshot] if each not in doomed]
    assert set(everything) - set(kept) == set(retention.expired(everything, tiers, NOW))
    days = {snapshot.label[:15] for snapshot in everything}
    assert len({snapshot.label[:15] for snapshot in kept}) >= min(tiers.daily, len(days))
