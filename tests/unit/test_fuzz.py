"""Whatever a peer or a file holds ends in a value or a Problem, in bounded memory."""

import json
import tracemalloc
from contextlib import suppress
from io import BytesIO

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from lpreserver.config import read
from lpreserver.config.edit import Editor
from lpreserver.importing import original, sanoid
from lpreserver.importing.haul import Haul
from lpreserver.replication.targets import protocol
from tests.unit.test_importing import CRONTAB, DATASETS, REPLICATION, SANOID
from zfscore.errors import Problem

EVERYTHING = """\
version = 1
[settings]
email = ["a@example.org"]
mailfrom = "b@example.org"
smtp = "smtps://me@example.org@mail.example.org:465"
smtppassword = "/etc/lpreserver/password"
metrics = "[::1]:9956"
duwarn = 80
[[schedule]]
dataset = "tank"
frequency = "10s"
keep = "last=6,daily=30"
before = "true"
hooktimeout = "2min"
[[target]]
dataset = "tank"
remote = "usb/backups"
name = "me"
time = "plug"
pools = ["123"]
keep = 7
bwlimit = "1.5M"
window = "19:00-06:00"
timeout = "1h"
overdue = "off"
verify = "monthly@31@02"
deep = true
[[scrub]]
pool = "tank"
frequency = "weekly@7@00"
[[client]]
dataset = "pool/web"
account = "backupuser"
keep = "all=7,monthly=12"
host = "web"
user = "root"
source = "tank"
time = "03"
[snapshot-exclude]
tank = ["tmp"]
"""
thorough = settings(max_examples=600)
words = st.sampled_from(
    ["tank", "tank@a", "a:b", "", "-", "0", "off", "@", "=", ",", ":", "24", "\u0663"]
)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9) | words
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(words, inner))


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start]
            + draw(words | st.text(max_size=3))
            + text[start + draw(st.integers(0, 9)) :]
        )
    return text


def read_and_rewrite(text):
    try:
        editor = Editor(text)
    except Problem:
        return
    config = editor.config
    for put, entries in [
        (editor.put_schedule, config.schedules),
        (editor.put_route, config.routes),
        (editor.put_scrub, config.scrubs),
        (editor.put_client, config.clients),
    ]:
        for entry in entries:
            put(entry)
    assert read.parse(tomlkit.dumps(editor.document)) == config


def test_the_sample_is_sound():
    assert read.parse(EVERYTHING).clients[0].login == ("web", "root", 22)
    read_and_rewrite(EVERYTHING)


@thorough
@given(damaged(EVERYTHING))
def test_damaged_settings(text):
    read_and_rewrite(text)


@thorough
@given(st.data(), leaves.filter(lambda value: value is not None) | st.lists(words))
def test_settings_with_any_value(data, value):
    lines = EVERYTHING.splitlines()
    number = data.draw(st.sampled_from([n for n, line in enumerate(lines) if "=" in line]))
    lines[number] = f"{lines[number].split()[0]} = {json.dumps(value)}"
    read_and_rewrite("\n".join(lines))


@thorough
@given(damaged(SANOID), damaged(CRONTAB + REPLICATION))
def test_damaged_files_of_other_tools(conf, crontab):
    haul = Haul()
    with suppress(Problem):
        sanoid.translate([line.strip() for line in conf.splitlines()[1:] if line], DATASETS, haul)
    original.translate(crontab.splitlines(), haul)
    assert all(schedule.keep and schedule.frequency.period for schedule in haul.schedules)


@thorough
@given(
    st.binary()
    | st.binary().map(protocol.frame)
    | damaged('{"id": 1, "op": "create"}').map(lambda text: protocol.frame(text.encode())),
    st.booleans(),
)
def test_any_bytes_on_the_wire(content, is_compressed):
    with suppress(protocol.Malformed, EOFError):
        assert isinstance(protocol.read_message(BytesIO(content).read, 9999)["id"], int)
    with suppress(protocol.Malformed, EOFError):
        assert all(
            len(c) <= 1 << 20 for c in protocol.read_body(BytesIO(content).read, is_compressed)
        )


@thorough
@given(st.sampled_from(sorted(protocol.OPERATIONS)), values)
def test_any_arguments_and_results(operation, value):
    assert all(isinstance(check(value), bool) for check in protocol.OPERATIONS[operation])


def message_of(content):
    return lambda: protocol.read_message(BytesIO(content).read, protocol.MAX_REQUEST)


@pytest.mark.parametrize(
    "attempt",
    [
        message_of(b"\xff\xff\xff\xff"),
        message_of(protocol.frame(b'{"id": 1, "args": [' + b"[]," * 5_000_000 + b"0]}")),
        message_of(protocol.frame(b"[" * 200_000)),
        message_of(protocol.frame(b'{"id": ' + b"9" * 9_000_000 + b"}")),
        lambda: read.parse("a" + ".a" * 400_000 + " = 1"),
        lambda: read.parse("[a" + '."b"' * 200_000 + "]"),
        lambda: read.parse("a = " + "{b = " * 100_000),
        lambda: read.parse(EVERYTHING.replace("last=6,", "last=6," * 100_000)),
    ],
    ids=range(8),
)
def test_a_bomb_is_refused_in_little_memory(attempt):
    tracemalloc.start()
    try:
        with pytest.raises(Problem):
            attempt()
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
