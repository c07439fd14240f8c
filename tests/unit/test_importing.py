import pytest

from lpreserver.config import read
from lpreserver.importing import merge
from zfscore.errors import Problem

DATASETS = [
    "tank",
    "tank/db",
    "tank/home",
    "tank/home/a",
    "tank/home/a/cache",
    "tank/vm",
    "tank/vm/x",
]
SANOID = """\
# Mine.
[tank/home]
    use_template = production
    recursive = yes
[tank/home/a/cache]
    autosnap = no
[tank/db]
    use_template = production, busy
    pre_snapshot_script = /usr/local/bin/freeze --all
    script_timeout = 20
[machines]
    path = tank/vm
    hourly = 0
    autoprune = no
[tank/gone]
[template_production]
    hourly = 36
    daily = 30
    monthly = 3
    hourly_warn = 2h
[template_busy]
    frequently = 8
    frequent_period = 7
"""
CRONTAB = """\
SHELL=/bin/sh
PATH=/etc:/bin:/sbin:/usr/bin:/usr/sbin:/usr/local/bin
*/5 * * * * root /usr/libexec/atrun
0\t22\t*\t*\t*\troot    /usr/local/share/lpreserver/backend/runsnap.sh tank 10
*/5 * * * * root /usr/local/share/lpreserver/backend/runsnap.sh tank/db auto
0,30 * * * * root /usr/local/share/lpreserver/backend/runsnap.sh tank/home 48
7 1 * * 1-5 root /usr/local/share/lpreserver/backend/runsnap.sh tank/vm 4
0 3 * * 0 root /usr/local/share/lpreserver/backend/runscrub.sh tank
0 4 * * * root /usr/local/share/lpreserver/backend/runrep.sh tank nas
*/30 * * * * root /usr/local/share/lpreserver/backend/zfsmon.sh
"""
REPLICATION = "tank:04:nas:backup:2222:pool/backups\ntank:sync:san:user:3260:ISCSI:pool:iqn:pw\n"


@pytest.fixture
def imported(tmp_path):
    def run(*texts, settings=""):
        for number, text in enumerate(texts):
            (tmp_path / str(number)).write_bytes(text.encode())
        haul = merge.gather([tmp_path / str(n) for n in range(len(texts))], DATASETS)
        return merge.new_part(haul, read.parse(settings), DATASETS)

    return run


def schedules(haul):
    return {s.dataset: (s.frequency.text, str(s.keep)) for s in haul.schedules}


def test_sanoid(imported):
    haul = imported(SANOID)
    assert schedules(haul) == {
        "tank/db": ("6min", "last=8,hourly=36,daily=30,monthly=3"),
        "tank/home": ("hourly", "hourly=36,daily=30,monthly=3"),
        "tank/vm": ("daily@23", "1000000"),
    }
    assert haul.schedules[0][3:] == ("/usr/local/bin/freeze --all", "", 20)
    assert haul.excludes == {"tank/home": ["tank/home/a/cache"], "tank/vm": ["tank/vm/x"]}
    assert haul.losses == ["[tank/gone]: There is no such dataset."]
    for words in ("hourly_warn", "SANOID_", "autosnap_"):
        assert words in " ".join(haul.notes)


def test_the_original(imported):
    haul = imported(CRONTAB, REPLICATION)
    assert schedules(haul) == {
        "tank": ("daily@22", "10"),
        "tank/db": ("auto", "auto"),
        "tank/home": ("30min", "48"),
    }
    assert [scrub.frequency.text for scrub in haul.scrubs] == ["weekly@7@03"]
    assert [(r.login, r.time.text) for r in haul.routes] == [(("nas", "backup", 2222), "04")]
    iscsi, odd_time = haul.losses
    assert ("Only SSH" in iscsi, "pw" in iscsi, "no equal" in odd_time) == (True, False, True)
    assert "replication file" in " ".join(imported(CRONTAB).losses)


@pytest.mark.parametrize("text", [SANOID, CRONTAB, REPLICATION])
def test_a_file_as_people_save_it(imported, text):
    assert imported("\ufeff" + text.replace("\n", " \r\n\r\n ")) == imported(text)


def test_what_is_set_already_stays(imported):
    haul = imported(CRONTAB, settings='[[schedule]]\ndataset = "tank"\nfrequency = "auto"')
    assert "tank" not in schedules(haul)
    assert "the schedule of tank: there is one already, which stays." in haul.notes


@pytest.mark.parametrize("text", ["", "hello", "[a]\nwhat", "#" * (2 << 20)], ids=range(4))
def test_what_is_none_of_them_is_refused(imported, text):
    with pytest.raises(Problem):
        imported(text)
