"""Disks that really fail, pools that really fill, and the mail that comes of it."""

import json
from pathlib import Path

import pytest

DISK = "/dev/disk/by-id/virtio-scratch"


class Post:
    def __init__(self, scene):
        self._scene = scene

    def new(self):
        """What has arrived since the last call."""
        lines = self._scene.sh("cat /run/post/received; : > /run/post/received").splitlines()
        return [json.loads(line) for line in lines]

    def after_a_check(self, script=""):
        """The body of each new message, by its subject."""
        self._scene.sh(f"{script}\nlpreserver run-due --quiet || true")
        return {mail["subject"].removesuffix(" - lab"): mail["body"] for mail in self.new()}


@pytest.fixture
def post(scene):
    scene.guest.put(Path(__file__).with_name("postman.py"), "/run/postman.py")
    scene.sh(
        """
        if ! systemctl is-active --quiet postman; then
            mkdir -p /run/post
            openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -days 9000 \\
                -addext subjectAltName=DNS:localhost -keyout /run/post/key -out /run/post/cert
            systemd-run --unit=postman python3 /run/postman.py
            await "ss -Hltn sport = 8080 | grep -q ."
        fi
        : > /run/post/received
        """
    )
    yield Post(scene)
    scene.sh(f"zpool destroy -f ill || true; wipefs -a {DISK}[34]{{-part1,}} || true")


def configure(scene, settings=(), **jobs):
    mail = {"email": ["admin@example.org"], "smtp": "localhost:25"}
    scene.configure(settings=mail | dict(settings), **jobs)


def test_every_way_of_delivery(scene, post):
    scene.sh(
        """
        lpreserver set email admin@example.org; lpreserver set smtp me@example.org@localhost
        (umask 077; printf 'open sesame\\r\\n' > /run/post/password
            echo json://127.0.0.1:8080 > /run/post/services)
        lpreserver set smtppassword /run/post/password
        """
    )
    assert "CERTIFICATE_VERIFY_FAILED" in scene.fails("lpreserver mail test")
    scene.sh(
        """
        export SSL_CERT_FILE=/run/post/cert; lpreserver mail test
        lpreserver set smtp smtps://localhost; lpreserver mail test
        echo 'SMARTHOST 127.0.0.1' > /etc/dma/dma.conf
        lpreserver set smtp off; lpreserver set notify /run/post/services; lpreserver mail test
        await '(($(wc -l < /run/post/received) == 4))'
        """
    )
    received = post.new()
    assert sorted(mail["to"] for mail in received) == [*["admin@example.org"] * 3, "webhook"]
    assert {mail["subject"] for mail in received} == {"Test message - lab"}


@pytest.mark.usefixtures("clock")
def test_a_failed_disk_is_told_once_then_daily_and_when_it_is_back(scene, post):
    configure(scene)
    scene.sh(f"zpool create ill mirror {DISK}3 {DISK}4")
    assert scene.sh("lpreserver check").startswith("OK: 3 pools")
    told = post.after_a_check("plug scratch4 unbind; fill ill 2M; zpool sync ill; zpool reopen ill")
    assert list(told) == ["zpool issue"]
    assert "The pool ill is DEGRADED" in told["zpool issue"]
    assert "scratch4" in told["zpool issue"]
    assert "CRITICAL: " in scene.fails("lpreserver check >&2", status=2)
    assert post.after_a_check() == {}
    assert list(post.after_a_check("date -s '25 hours'")) == ["Reminder - zpool issue"]

    # The mail server is down when the disk returns.
    healing = "plug scratch4 bind; zpool clear ill; zpool online ill virtio-scratch4"
    healing += "; zpool wait -t resilver ill; zpool clear ill"
    assert post.after_a_check(f"{healing}; lpreserver set smtp localhost:1") == {}
    assert "1 message could not be delivered" in scene.sh("lpreserver status 2>&1")
    assert list(post.after_a_check("lpreserver set smtp localhost:25")) == [
        "Recovered - zpool issue"
    ]
    assert scene.sh("lpreserver check").startswith("OK")


@pytest.mark.usefixtures("clock")
def test_a_scheduled_scrub_finds_checksum_errors(scene, post):
    configure(scene, {"emailopts": "ALL"})
    scene.sh(
        """
        rm -f /run/half[12]; truncate -s 100M /run/half{1,2}
        zpool create -O compression=off ill mirror /run/half{1,2}
        { echo precious; head -c 9000 /dev/urandom; } > /ill/file; zpool export ill
        spoil /run/half1 precious; zpool import -d /run/half1 -d /run/half2 ill
        lpreserver cronscrub ill start
        """
    )
    assert scene.sh("lpreserver listcron scrub").splitlines()[2] == "ill - weekly @ 7 @ 00"
    assert post.after_a_check() == {}
    told = post.after_a_check("date -s '7 days'; lpreserver run-due; zpool wait -t scrub ill")
    assert "/run/half1 of ill has 1 checksum error" in told["zpool issue"]
    assert "Success - Automated Scrub" in told

    scrubs = "zpool history ill | grep -c 'zpool scrub'"
    assert scene.sh(f"lpreserver run-due > /dev/null; /usr/lib/zfs-linux/scrub; {scrubs}") == "1\n"
    handed_back = "lpreserver cronscrub stop ill > /dev/null; /usr/lib/zfs-linux/scrub"
    assert scene.sh(f"{handed_back}; {scrubs}") == "2\n"


@pytest.mark.usefixtures("clock")
def test_a_full_target_a_failed_job_and_an_overdue_backup(scene, post):
    scene.sh("rm -f /run/small; truncate -s 64M /run/small; zpool create ill /run/small")
    route = scene.route("local", remote="ill", time="sync")
    textfile = {"textfile": "/run/post/lpreserver.prom"}
    configure(scene, textfile, schedule=[scene.schedule(keep=2)], target=[route])
    assert post.after_a_check() == {}

    told = post.after_a_check(
        """
        ! dd if=/dev/urandom of=/ill/data-1 bs=1M
        fill $S 8M; date -s '1 day'
        """
    )
    assert "ill is full" in told["Low space"]
    assert "ill/lab has used" in told["Low space"]
    assert "free space" in told["FAILED - Automated Replication"]
    assert 'kind="replication-failed"' in scene.sh("cat /run/post/lpreserver.prom")
    scene.sh("promtool check metrics < /run/post/lpreserver.prom; date -s '3 days'")
    problems = json.loads(scene.fails("lpreserver check --json >&2", status=2))["problems"]
    assert {"snapshot-overdue", "replication-overdue"} < {problem["kind"] for problem in problems}

    told = post.after_a_check("rm /ill/data-*; zpool wait -t free ill; zpool sync ill; sleep 6")
    assert sorted(told) == ["Recovered - FAILED - Automated Replication", "Recovered - Low space"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("blow", "words"),
    [
        (
            """
            dmsetup wipe_table sick; fill ill 1M; zpool sync ill &> /dev/null &
            await "grep -q SUSPENDED /proc/spl/kstat/zfs/ill/state"
            """,
            "The pool ill is SUSPENDED",
        ),
        # OpenZFS 2.3 retries these writes for ever, and calls the pool ONLINE. A first run hangs.
        (
            """
            plug scratch3 unbind; lpreserver run-due &> /dev/null &
            await "zfs list -H -t snapshot $S | grep -q . && zpool status -x | grep -q ill"
            """,
            "errors",
        ),
    ],
    ids=["suspended", "vanished"],
)
def test_a_pool_that_hangs_is_told_of_and_stops_no_other(scene, post, blow, words):
    disk = f"{DISK}3"
    if "dmsetup" in blow:
        scene.sh(f"dmsetup create sick --table '0 2097152 linear {disk} 0'")
        disk = "/dev/mapper/sick"
    scene.sh(f"zpool create -f ill {disk}")
    configure(scene, schedule=[scene.schedule(keep=2), scene.schedule(keep=2) | {"dataset": "ill"}])
    try:
        assert words in post.after_a_check(blow)["zpool issue"]
        assert len(scene.labels(scene.source)) == 1
    finally:
        scene.sh("rm /etc/zfs/zpool.cache; sync -f /")
        scene.guest.cut_power()
        scene.sh("for pool in tank backup; do zpool import -f $pool; done")


def test_the_alert_rules_fire(scene):
    scene.guest.put(Path(__file__).with_name("rules-test.yml"), "/run/rules-test.yml")
    scene.sh(
        """
        cd /run; lpreserver metrics --rules > rules.yml
        promtool check rules rules.yml; promtool test rules rules-test.yml
        """
    )


def test_check_is_unknown_when_it_cannot_tell(scene):
    broken = "mkdir -p /etc/lpreserver; echo oops > /etc/lpreserver/config.toml"
    assert scene.fails(f"{broken}; lpreserver check >&2", status=3).startswith("UNKNOWN: ")
