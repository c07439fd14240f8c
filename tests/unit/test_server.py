"""A server's retention, which no client can steer, and what guards its agent."""

import struct

from hypothesis import given
from hypothesis import strategies as st

from lpreserver.replication.targets import protocol
from lpreserver.retention import Tiers, stamped
from lpreserver.server import arrivals, authorized, stream_head
from lpreserver.server.confinement import ConfinedTarget
from lpreserver.timing import DAY
from zfscore.model import Dataset, Version

START = 1_900_000_000 // DAY * DAY
HOME, TOP = "pool/me", "pool/me/host"


class Server:
    def __init__(self, keep):
        self.keep, self.txg, self.snapshots = keep, 0, []
        self.tend(START)

    def add(self, dataset, label):
        self.txg += 1
        self.snapshots.append(Version(dataset, label, self.txg, self.txg))

    def tend(self, now):
        self.add(HOME, stamped(arrivals.MARK, now))
        tree = {
            name: Dataset(name, 0, tuple(s for s in self.snapshots if s.dataset == name))
            for name in {snapshot.dataset for snapshot in self.snapshots}
        }
        doomed = arrivals.plan_pruning(HOME, tree, self.keep)
        self.snapshots = [snapshot for snapshot in self.snapshots if snapshot not in doomed]

    def labels(self, dataset):
        return {snapshot.label for snapshot in self.snapshots if snapshot.dataset == dataset}


def with_good_days(days, keep):
    server = Server(keep)
    for now in range(START + DAY // 4, START + days * DAY, DAY // 2):
        server.add(TOP, stamped("auto", now))
        server.tend(now + 1)
    return server


@given(
    st.integers(1, 35),
    st.builds(Tiers, st.just(0), st.integers(1, 3), st.just(0), *[st.integers(0, 5)] * 4),
    st.lists(st.lists(st.integers(0, 4_000_000_000), max_size=30), max_size=6),
)
def test_no_flood_within_a_day_pushes_anything_out(days, keep, floods):
    server = with_good_days(days, keep)
    good = server.labels(TOP)
    for number, dates in enumerate(floods):
        for date in dates:
            server.add(TOP, stamped("auto", date))
        server.tend(START + days * DAY - 100 + number)
    assert server.labels(TOP) >= good


def test_the_tiers_and_the_marks_that_stay():
    server = with_good_days(70, Tiers(all=1, daily=4, monthly=2))
    assert sorted(label[10:18] for label in server.labels(TOP)) == [
        *("04-01-06", "05-01-06", "05-22-06", "05-23-06"),
        *("05-24-06", "05-24-18", "05-25-06", "05-25-18"),
    ]
    assert len(server.labels(HOME)) == 9


def test_silence_or_a_wrong_clock_on_the_server_empties_nothing():
    server = with_good_days(20, Tiers(all=2, daily=5))
    before = server.labels(TOP)
    server.tend(START + 9000 * DAY)
    assert server.labels(TOP) == before


def test_a_child_keeps_its_part_of_each_restore_point():
    server, child = Server(Tiers(all=1, daily=9)), f"{TOP}/child"
    for now in range(START + 100, START + 6 * DAY, DAY):
        server.add(child, stamped("auto", now - 50))
        for name in (TOP, child):
            server.add(name, stamped("auto", now))
        server.tend(now + 1)
    assert server.labels(TOP) < server.labels(child)


def test_a_rewind_takes_the_value_that_was_replaced_first():
    kept = {arrivals.earlier_key(txg, "a:b"): f"at {txg}" for txg in (9, 10, 100)}
    values, spent = arrivals.values_at(10, kept | {"a:b": "now"})
    assert (values, len(spent)) == ({"a:b": "at 10"}, 2)


def test_the_confinement_checks_every_operation():
    entries = {"receive": "admitted", "send": "send_to"}
    assert {entries.get(name, name) for name in protocol.OPERATIONS} <= vars(ConfinedTarget).keys()


def test_only_a_whole_first_record_of_this_byte_order_is_a_stream():
    def begin(order, payload=0, base=0):
        return struct.pack(f"{order}IIQQ24xQ256x", 0, payload, 0x2F5BACBAC, 1, base)

    assert stream_head.parse(begin("=", base=7)) == (True, None)
    for head in (begin("=")[:-1], begin("=", payload=8), begin(">"), b"x" * 999):
        assert stream_head.parse(head) is None


def test_a_forced_command_keeps_odd_names_as_text():
    assert authorized.forced(['/o"pt/x', "a b"]) == """restrict,command="'/o\\"pt/x' 'a b'\""""
