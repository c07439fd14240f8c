"""Runs in the guest: asks the agent for all that an append-only key may not do.

Arguments: the source, the client's dataset, another client's. Prints each outcome as JSON.
"""

import json
import sys

from lpreserver.config.model import Login
from lpreserver.replication.stream import Stream, Throttle
from lpreserver.replication.targets.base import Delivery, Shipment
from lpreserver.replication.targets.connect import connect_to_read
from lpreserver.replication.targets.local import LocalTarget
from zfscore import lzc
from zfscore.errors import Problem

source, home, other = sys.argv[1:]
own, theirs = f"{home}/lab", f"{other}/lab"


def stream(snapshot, base=None):
    base = base and f"{source}@{base}"
    return Stream(
        lambda fd: lzc.send(f"{source}@{snapshot}", base, fd, lzc.LARGE_BLOCKS, None),
        int,
        False,
        Throttle(None),
        int,
    )


def receive(name, sent, origin=None, properties=(), force=False):
    with sent:
        target.receive(Delivery(name, origin, dict(properties), force), sent)


def receive_bare():
    with stream("3", "2") as sent, target._own_connections.borrowed() as connection:
        connection.receive_bare(Delivery(f"{own}@3", None, {}, False), sent)


def fetch_theirs():
    delivery = Delivery(f"{source}/stolen@1", None, {}, False)
    target.send(
        Shipment(f"{theirs}@1", None, 0, None), lambda fd: LocalTarget().receive_from(delivery, fd)
    )


def setting(name, key, value):
    return lambda: target.set_properties({name: {key: value}})


OPENINGS = {
    "mountpoint": "/etc",
    "canmount": "on",
    "sharenfs": "on",
    "sharesmb": "on",
    "volmode": "full",
    "snapdev": "visible",
    "readonly": "off",
    "quota": "none",
    "keylocation": "file:///etc/shadow",
    "org.openzfs.systemd:wanted-by": "local-fs.target",
    "lpreserver:before:1:lpreserver:source": "forged",
}
TRIES = {
    "destroy a snapshot": lambda: target.destroy_snapshots([f"{own}@1"]),
    "destroy a dataset": lambda: target.destroy(f"{own}/child"),
    "roll back": lambda: target.rollback(f"{own}@1"),
    "rename": lambda: target.rename(f"{own}/child", f"{own}/hidden"),
    "promote": lambda: target.promote(f"{own}/child"),
    "receive by force": lambda: receive(f"{own}@3", stream("3", "1"), force=True),
    "receive over a snapshot": lambda: receive(f"{own}@2", stream("3", "2")),
    "receive over later history": lambda: receive(f"{own}@3", stream("3", "1")),
    "receive over a dataset": lambda: receive(f"{own}@3", stream("3")),
    "receive unseen": receive_bare,
    "receive into the top": lambda: receive(f"{home}@arrived-2001-01-01-00-00-00", stream("3")),
    "receive elsewhere": lambda: receive(f"{other}/new@3", stream("3")),
    "receive beside": lambda: receive(f"{home}2/new@3", stream("3")),
    "clone another's": lambda: receive(f"{own}/c@3", stream("3", "1"), f"{theirs}@1"),
    "abort what is whole": lambda: target.abort_receive(own),
    "abort another's": lambda: target.abort_receive(theirs),
    "create elsewhere": lambda: target.create(f"{other}/new", {}),
    "list another's": lambda: target.listing(theirs),
    "list another's snapshot": lambda: target.listing(own, [f"{theirs}@1"]),
    "read another's": lambda: target.read_values(theirs, ["guid"]),
    "read another's back": lambda: target.read_back([f"{theirs}@1"], 0),
    "fetch another's": fetch_theirs,
    "stamp another's": setting(theirs, "lpreserver:name", "x"),
    "pass for no replica": setting(own, "lpreserver:replica", "-"),
    "pass for no client": setting(own, "lpreserver:kept-days", "-"),
    "replace an old record": setting(f"{own}@1", "lpreserver:record", "1 1 x"),
    "replace part of one": setting(f"{own}@1", "lpreserver:record:0", "x"),
    "hide the records": setting(own, "lpreserver:record", "1 1 x"),
    "allow a new key": setting(home, "lpreserver:new-key-until", "9999999999"),
    "lift the quota": setting(home, "quota", "none"),
    "clear a guard": lambda: target.clear_property(home, "mountpoint"),
    "clear a stamp": lambda: target.clear_property(own, "lpreserver:source"),
}
for key, value in OPENINGS.items():
    TRIES[f"set {key}"] = setting(own, key, value)
    TRIES[f"create with {key}"] = lambda p={key: value}: target.create(f"{own}/new", p)
    TRIES[f"receive with {key}"] = lambda p={key: value}: receive(
        f"{own}/new@3", stream("3"), None, p
    )

outcomes = {}
with connect_to_read(Login("backupsys", "vault")) as target:
    for name, attempt in TRIES.items():
        try:
            attempt()
            outcomes[name] = "DONE"
        except Problem as problem:
            outcomes[name] = str(problem)
    target.write_properties_file(own, "anything")
    outcomes["seen"] = [target.replicas(), target.inventory(theirs).datasets]
print(json.dumps(outcomes))
