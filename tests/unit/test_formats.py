"""Parsers of what ZFS prints and of what the other end of a link sends."""

from io import BytesIO

import pytest

from lpreserver.replication.targets import protocol
from zfscore import delegation, names, pools
from zfscore.errors import Problem
from zfscore.listing import listed, parse_tree
from zfscore.shell import Outcome

ALLOW = """\
---- Permissions on pool/my backups ----------------------------------
Local permissions:
\tuser me rename
Descendent permissions:
\tuser me promote
Local+Descendent permissions:
\tuser me @basics
\tuser meg destroy
\tgroup staff send
---- Permissions on pool ---------------------------------------------
Permission sets:
\t@basics @more,create
\t@more mount
Create time permissions:
\trollback
Local permissions:
\tuser me hold
Descendent permissions:
\teveryone userprop
"""


def test_rights_come_from_sets_groups_and_ancestors():
    rights = delegation.rights_below("pool/my backups", ALLOW, "me", ["staff"])
    assert rights == {"create", "mount", "send", "userprop"}


def test_history_is_ordered_by_transaction_group():
    datasets = "a b\tguid\t-\t1\na b\tx:y\tlocal\tone\ttwo\nthree\n"
    tree = parse_tree(datasets, "a b@a\t5\t10\na b@z\t6\t9\na b#m\t6\t9\nnew@a\t7\t11\n")
    assert [snapshot.name for snapshot in tree["a b"].snapshots] == ["a b@z", "a b@a"]
    assert [bookmark.name for bookmark in tree["a b"].bookmarks] == ["a b#m"]
    assert tree["a b"].local == {"x:y": "one\ttwo\nthree"}


def test_devices_keep_their_nesting():
    rows = [
        "NAME STATE",
        "tank ONLINE",
        "  mirror-0 ONLINE",
        "    /a ONLINE",
        "logs\t",
        "  /b ONLINE",
    ]
    status = "  pool: tank\nconfig:\n\n" + "".join(f"\t{row}\n" for row in rows) + "\nerrors: none"
    assert pools.parse_devices(status) == [
        ("tank", [("mirror-0", [("/a", [])])]),
        ("logs", [("/b", [])]),
    ]


@pytest.mark.parametrize(
    "name", ["-r", "/tank", "tank/", "tank/../x", "a@b", "a\n", "a+b", "a" * 256]
)
def test_not_a_dataset(name):
    assert not names.is_dataset(name)


@pytest.mark.parametrize("content", [b"[1]", b'{"id": "1"}', b"\xff", b"[" * 900, b" " * 2000])
def test_a_malformed_or_oversized_message_is_refused(content):
    with pytest.raises(protocol.Malformed):
        protocol.read_message(BytesIO(protocol.frame(content)).read, 1000)


def test_a_compressed_chunk_cannot_unpack_beyond_the_limit():
    small, bomb = (protocol.compressed_frame(bytes(size)) for size in (1 << 20, 8 << 20))
    chunks = protocol.read_body(BytesIO(small + bomb).read, compressed=True)
    assert next(chunks) == bytes(1 << 20)
    with pytest.raises(protocol.Malformed):
        next(chunks)


def test_a_listing_cut_short_by_an_io_error_is_not_believed():
    with pytest.raises(Problem, match="I/O error"):
        listed(["zfs", "list"], Outcome(0, "tank\n", "cannot iterate filesystems: I/O error\n"))
