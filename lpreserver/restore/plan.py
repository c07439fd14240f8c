"""The streams that bring a state back, and where each is received. It reads no pool.

Replicas come back related as they are on the target, which may have missed a promotion. Those
that cannot take their place at once, and origins that are not wanted, go into a scratch dataset.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

from lpreserver.config.model import SCRATCH
from lpreserver.replication.history import History, in_creation_order
from lpreserver.replication.steps import Transfer, chain
from lpreserver.restore.backup import Backup, Entry
from lpreserver.restore.state import Member, State
from zfscore import names
from zfscore.errors import Problem
from zfscore.model import Dataset, ResumePoint, Tree, Version

# These shape the data as it is written, or keep it from being mounted in the wrong place.
_AT_ONCE = (
    *("mountpoint", "canmount", "sharenfs", "sharesmb", "volmode"),
    *("compression", "checksum", "copies", "dedup", "redundant_metadata"),
)
# A stream brings these along, and they cannot be set.
_IN_THE_STREAM = (
    "encryption",
    "keyformat",
    "keylocation",
    "pbkdf2iters",
    "volsize",
    "volblocksize",
)
# A file system that holds less has no block of more than 128 KiB.
_SMALL = 128 << 10


class Restoration(NamedTuple):
    backup: Backup
    state: State
    # What the state's top dataset is to be called.
    destination: str
    # Turns a dataset's recorded properties into those that it gets.
    adapt: Callable[[Entry], Mapping[str, str]] = lambda entry: entry.properties
    # Without it, only the chosen snapshots come back, and with `with_origins` those of clones.
    with_history: bool = True
    # Whether origins that are not part of the state come along, for their snapshots.
    with_origins: bool = False

    @property
    def scratch(self) -> str:
        return f"{self.destination}/{SCRATCH}"

    def renamed(self, name: str) -> str:
        return self.destination + name.removeprefix(self.state.top)

    def properties(self, entry: Entry) -> dict[str, str]:
        return {key: value for key, value in self.adapt(entry).items() if key not in _IN_THE_STREAM}


class Plan(NamedTuple):
    # Each comes after those that it depends on.
    transfers: list[Transfer]
    # Where each member with data is, or will be, received; by its name on the source.
    places: dict[str, str]
    # Datasets whose interrupted receive is not the one that is needed.
    stale: list[str]
    # The bytes that the transfers will take up.
    size: int


def plan_fetch(job: Restoration, here: Tree, partial: Mapping[str, ResumePoint]) -> Plan:
    """`here` is what an earlier attempt has left at the destination."""
    return _Planner(job, here, partial).plan()


class _Planner:
    def __init__(self, job: Restoration, here: Tree, partial: Mapping[str, ResumePoint]) -> None:
        self._job, self._here, self._partial = job, here, partial
        self._tree, self._history = job.backup.tree, History(job.backup.tree)
        self._by_name = {member.entry.name: member for member in job.state.members}
        # By replica: whose it is, and the newest snapshot that is needed of it.
        self._members = {m.last.dataset: m for m in job.state.members if m.last}
        self._lasts = {name: m.last for name, m in self._members.items() if m.last}
        self._origins: dict[str, Version] = {}
        self._places: dict[str, str] = {}
        self._stale: list[str] = []

    def plan(self) -> Plan:
        job = self._job
        # Wherever it is: a promotion may have taken the snapshots of an origin that it needed.
        arrived = {
            snapshot.guid for dataset in self._here.values() for snapshot in dataset.snapshots
        }
        for replica, last in list(self._lasts.items()):
            if last.guid not in arrived:
                self._add_origins(replica)
        for member in job.state.members:
            if member.last:
                self._places[member.last.dataset] = self._place(member)
        for replica in self._lasts.keys() - self._members.keys():
            self._places[replica] = f"{job.scratch}/origin-{self._tree[replica].guid}"

        top = job.state.members[0]
        empty = {} if top.last else {job.destination: self._empty_top(top.entry)}
        if any(names.is_within(place, job.scratch) for place in self._places.values()):
            empty[job.scratch] = {"canmount": "off", "encryption": "off"}
        transfers = {
            name: Transfer(Dataset("", 0), name, (), creates=True, properties=properties)
            for name, properties in empty.items()
            if name not in self._here
        }
        pending = [replica for replica in self._lasts if not self._has_arrived(replica)]
        transfers |= {self._places[replica]: self._transfer(replica) for replica in pending}
        graph = [
            Dataset(name, 0, properties={"origin": t.origin} if t.origin else {})
            for name, t in transfers.items()
        ]
        ordered = [transfers[dataset.name] for dataset in in_creation_order(graph)]
        places = {m.entry.name: self._places[replica] for replica, m in self._members.items()}
        return Plan(ordered, places, self._stale, sum(map(self._size, ordered)))

    def _has_arrived(self, replica: str) -> bool:
        """Also once a rename has moved it, which only follows the last stream."""
        member, wanted = self._members.get(replica), self._lasts[replica].guid
        names_now = [self._places.get(replica, "")]
        names_now += [self._job.renamed(member.entry.name)] if member else []
        return any(
            version.guid == wanted
            for name in names_now
            if name in self._here
            for version in self._here[name].snapshots
        )

    def _add_origins(self, replica: str) -> None:
        job = self._job
        while (job.with_history or job.with_origins) and replica not in self._origins:
            origin, member = self._history.origin(self._tree[replica]), self._members.get(replica)
            if not origin or (origin.dataset not in self._members and not job.with_origins):
                return
            if member and self._descends_from(origin.dataset, member):
                return  # It would have to arrive after something that lies inside it.
            needed = self._lasts.get(origin.dataset)
            if not needed or needed.txg < origin.txg:
                if origin.dataset in self._members:
                    return  # That would take the origin's dataset past the chosen time.
                self._lasts[origin.dataset] = origin
            self._origins[replica], replica = origin, origin.dataset

    def _descends_from(self, replica: str, member: Member) -> bool:
        lineage = {version.dataset for version in self._history.lineage(self._tree[replica])}
        owners = [self._members[name].entry.name for name in lineage & self._members.keys()]
        is_top = member.entry.name == self._job.state.top
        return is_top or any(names.is_within(owner, member.entry.name) for owner in owners)

    def _place(self, member: Member) -> str:
        job, name = self._job, member.entry.name
        final, aside = job.renamed(name), f"{job.scratch}/{member.entry.guid}"
        if name == job.state.top or final in self._here:
            return final
        parent = self._by_name[names.parent_of(name)]
        if not parent.last:
            return final if parent.entry.name == job.state.top else aside
        # ZFS refuses a clone without large blocks below a dataset that has them.
        is_clone = member.last and member.last.dataset in self._origins
        if aside in self._here or (is_clone and self._may_have_large_blocks(parent.last.dataset)):
            return aside
        return f"{self._places[parent.last.dataset]}/{names.leaf_of(name)}"

    def _may_have_large_blocks(self, replica: str) -> bool:
        sizes = (
            self._job.backup.snapshots[s.name].referenced for s in self._tree[replica].snapshots
        )
        is_active = "large_blocks" in self._job.state.description.pool["features"]
        return is_active and max(sizes) > _SMALL

    def _empty_top(self, entry: Entry) -> dict[str, str]:
        return {"canmount": "off"} if entry.encryptionroot else self._first_properties(entry)

    def _first_properties(self, entry: Entry) -> dict[str, str]:
        properties = self._job.properties(entry)
        first = {key: value for key, value in properties.items() if key in _AT_ONCE or ":" in key}
        parent = self._by_name.get(names.parent_of(entry.name))
        is_exception = parent and parent.entry.encryptionroot and not entry.encryptionroot
        return first | ({"encryption": "off"} if is_exception and not entry.origin else {})

    def _transfer(self, replica: str) -> Transfer:
        job, place, last = self._job, self._places[replica], self._lasts[replica]
        member, origin = self._members.get(replica), self._origins.get(replica)
        wanted = [s for s in self._tree[replica].snapshots if s.txg <= last.txg]
        needed = {last, *self._origins.values()}
        wanted = [s for s in wanted if job.with_history or s in needed]
        present = self._here[place].snapshots if place in self._here else ()
        if present:
            wanted = self._from(present[-1], wanted)
        steps = chain(wanted[0], wanted[1:]) if present else chain(origin, wanted)
        if position := self._partial.get(place):
            base = steps[0].base.guid if steps[0].base else 0
            if (position.to_guid, position.from_guid) == (steps[0].snapshot.guid, base):
                steps[0] = steps[0]._replace(resume=position)
            else:
                self._stale.append(place)
        for step in steps:
            if not names.fits(f"{place}@{step.snapshot.label}"):
                raise Problem(f"The name {place}@{step.snapshot.label} would be too long for ZFS.")

        source = Dataset(
            replica, 0, properties={"encryptionroot": ""} if self._is_raw(replica) else {}
        )
        if present:
            return Transfer(source, place, tuple(steps))
        return Transfer(
            source,
            place,
            tuple(steps),
            creates=True,
            properties=self._first_properties(member.entry) if member else {},
            origin=origin and f"{self._places[origin.dataset]}@{origin.label}",
            # The top dataset of a new pool exists already, and is empty.
            force="/" not in place,
        )

    def _from(self, newest: Version, wanted: list[Version]) -> list[Version]:
        guids = [snapshot.guid for snapshot in wanted]
        if newest.guid not in guids:
            raise Problem(
                f"The restore cannot carry on from {newest.name}.",
                "The backup no longer has that snapshot, or not before the chosen time.",
                f"Destroy {self._job.destination}, and start again.",
            )
        return wanted[guids.index(newest.guid) :]

    def _is_raw(self, replica: str) -> bool:
        family = self._history.family(replica)
        relative = self._members.get(replica) or next(
            member for name, member in self._members.items() if self._history.family(name) == family
        )
        dataset, is_raw = self._tree[replica], bool(relative.entry.encryptionroot)
        if dataset.is_locked and not is_raw:
            raise Problem(
                f"{replica} cannot be read.",
                "The backup server has encrypted it, and its key is not loaded.",
                f"There, run: zfs load-key {dataset.properties['encryptionroot']}",
            )
        return is_raw

    def _size(self, transfer: Transfer) -> int:
        if not transfer.steps:
            return 0
        replica, snapshots = self._tree[transfer.dataset.name], self._job.backup.snapshots
        changes = list(accumulate(snapshots[s.name].written for s in replica.snapshots))
        changed_by = dict(zip(replica.snapshots, changes, strict=True))
        size = 0
        for snapshot, base, _ in transfer.steps:
            whole = snapshots[snapshot.name].referenced
            size += min(whole, changed_by[snapshot] - changed_by.get(base, 0)) if base else whole
        member = self._members.get(replica.name)
        return size * (self._copies(member.entry.name) if member else 1)

    def _copies(self, name: str) -> int:
        above = (self._by_name[n].entry for n in names.upwards(name) if n in self._by_name)
        return next((int(e.properties["copies"]) for e in above if "copies" in e.properties), 1)
