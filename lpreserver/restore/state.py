"""Which snapshot of which replica each dataset comes back from. It reads no pool."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from lpreserver.replication import stamps
from lpreserver.replication.history import History
from lpreserver.replication.pairing import free_name
from lpreserver.restore.backup import Backup, Description, Entry, Snapshot
from lpreserver.restore.moments import Moment, written
from zfscore import names
from zfscore.errors import Problem
from zfscore.model import Dataset, Version

# Gives the record that a snapshot or dataset of the backup carries, unless it is damaged.
Reader = Callable[[str], Description | None]


_NEAREST = "Each comes from its last snapshot before that, if it has one."


class Incomplete(Problem):
    pass


class Member(NamedTuple):
    entry: Entry
    # On the replica. Without one the dataset comes back empty.
    last: Version | None


class State(NamedTuple):
    """A source's tree, as it was at one time."""

    description: Description
    top: str
    # The top dataset's snapshot, if it has any.
    point: Snapshot | None
    # Parents first.
    members: list[Member]
    # The datasets that should be there, and are not.
    gaps: list[str]
    notes: list[str]

    @property
    def guid(self) -> int:
        return self.point.version.guid if self.point else 0

    @property
    def title(self) -> str:
        return f"@{self.point.label} of {written(self.point.created)}" if self.point else "newest"


class Archive:
    """The states that a backup holds of the source dataset `top`; by default, of all of it."""

    def __init__(
        self, backup: Backup, read: Reader, top: str | None = None, *, with_children: bool = True
    ) -> None:
        self.backup, self._read = backup, read
        self._with_children = with_children
        self._history = History(backup.tree)
        self._recorded = backup.recorded
        carriers = [backup.root, *(snapshot.version.name for snapshot in self._recorded)]
        newest = next(filter(None, map(read, reversed(carriers))), None)
        if not newest:
            raise Problem(
                f"{backup.root} has no restore record.",
                "No replication by lpreserver has finished there.",
                "Its datasets can still be fetched with zfs send.",
            )
        self.description, self._top = newest, top or newest.top
        self._stamped: dict[int, Dataset] = {}
        self._named: dict[str, Dataset] = {}
        stamped = [(stamp, d) for d in backup.tree.values() if (stamp := stamps.stamp_of(d))]
        # Live replicas last, so that they win.
        for stamp, replica in sorted(stamped, key=lambda pair: pair[0].role == "live"):
            if stamp.role != "placeholder":
                self._stamped[stamp.source_guid] = replica
                self._named[replica.local.get(stamps.SOURCE_NAME, "")] = replica

    def replica_name(self) -> str:
        if self._top not in self._named:
            there = ", ".join(sorted(filter(None, self._named))[:20])
            raise Problem(f"{self._top} is not in {self.backup.root}.", f"It has: {there}")
        return self._named[self._top].name

    def points(self) -> list[Snapshot]:
        """Oldest first."""
        if self._top != self.description.top:
            name = self.replica_name()
        elif self._recorded or self.description.pool.get("bootfs") not in self._named:
            return self._recorded
        else:
            # Only its children have schedules, so the system's snapshots mark the times.
            name = self._named[self.description.pool["bootfs"]].name
        lineage = reversed(list(self._history.lineage(self.backup.tree[name])))
        return [self.backup.snapshots[version.name] for version in lineage]

    def choose(self, moment: Moment | None, *, allow_missing: bool = False) -> State:
        """The state at `moment`, or else the newest. It is complete unless `allow_missing`."""
        points = self.points()
        point = moment.pick(points, self.backup.root) if moment else None
        state = (
            self.at(point) if point else self._as_last_run_left_it(points[-1] if points else None)
        )
        if not state.gaps:
            return state
        if allow_missing and state.members:
            state.notes.insert(0, f"The backup is not complete {_lack(state)} {_NEAREST}")
            return state
        whole = next((earlier for earlier in self._before(point) if not earlier.gaps), None)
        if whole and not point:
            whole.notes.insert(0, f"The last replication is not complete {_lack(state)}")
            return whole
        other = f"The last complete state before it is {whole.title}." if whole else ""
        raise Incomplete(f"The backup is not complete {_lack(state)}", other)

    def carried_on(self, guid: int, *, allow_missing: bool = False) -> State | None:
        """The state with that GUID, if the backup still has all of it."""
        if (newest := self.choose(None, allow_missing=allow_missing)).guid == guid:
            return newest
        states = (self.at(point) for point in self.points() if point.version.guid == guid)
        return next((state for state in states if allow_missing or not state.gaps), None)

    def at(self, point: Snapshot) -> State:
        later = (s for s in self._recorded if s.created >= point.created)
        carrier = point if point.has_record else next(later, None)
        description = self._read(carrier.version.name) if carrier else self.description
        if not description:
            return State(self.description, self._top, point, [], ["its restore record"], [])
        top, entries = self._entries(description)
        found, gaps, taken = {}, [], set[Version]()
        # After a promotion two datasets can lay claim to one snapshot, and the older one had it.
        for entry in sorted(entries, key=lambda entry: entry.created or 0):
            versions = list(self._versions(entry, description, point))
            earlier = [v for v in versions if self._created(v) <= point.created]
            last = next((v for v in versions if v.label == point.label), None)
            has_existed = earlier or (entry.created or point.created) < point.created
            if not last and has_existed and not entry.unwanted and entry.newest != 0:
                gaps.append(entry.name)
            last = last or next(iter(earlier), None)
            if last and last not in taken:
                found[entry.guid] = last
                taken.add(last)
        return _state(description, top, point, entries, found, gaps if found else [top])

    def _entries(self, description: Description) -> tuple[str, list[Entry]]:
        """The top's name in that record, which may be from before a rename, and its tree."""
        top = description.top
        if self._top != self.description.top:
            replica = self._named[self._top]
            own = [e.name for e in description.entries if self._replica(e, description) is replica]
            if not own:
                return self._top, [e for e in self._from_stamps() if self._covers(self._top, e)]
            top = own[-1]
        # A dataset that was restored has a new GUID, and the record may have it under both.
        current = {entry.name for entry in description.entries if entry.guid in self._stamped}
        entries = (
            e for e in description.entries if e.guid in self._stamped or e.name not in current
        )
        return top, [entry for entry in entries if self._covers(top, entry)]

    def _covers(self, top: str, entry: Entry) -> bool:
        return names.is_within(entry.name, top) if self._with_children else entry.name == top

    def _from_stamps(self) -> Iterator[Entry]:
        """For datasets that have outlived the last record of them, and so their properties."""
        for guid, replica in self._stamped.items():
            name, root = (
                replica.local.get(stamps.SOURCE_NAME, ""),
                replica.properties.get("encryptionroot", ""),
            )
            is_raw = names.is_within(root, self.backup.root)
            yield Entry(
                guid,
                name,
                "volume" if replica.is_volume else "filesystem",
                None,
                name if is_raw else None,
                {},
            )

    def _as_last_run_left_it(self, point: Snapshot | None) -> State:
        """Datasets with a schedule of their own are then newer than the top's snapshot."""
        description = self.description
        top, entries = self._entries(description)
        if point and (not entries or any(entry.newest is None for entry in entries)):
            return self.at(point)
        found, gaps = {}, []
        for entry in entries:
            replica = self._replica(entry, description)
            own = replica.snapshots if replica else ()
            if last := next((version for version in own if version.guid == entry.newest), None):
                found[entry.guid] = last
                continue
            if entry.newest and not entry.unwanted:
                gaps.append(entry.name)
            if own:
                found[entry.guid] = own[-1]
        tops = [found[e.guid] for e in entries if e.name == top and e.guid in found]
        point = self.backup.snapshots[tops[-1].name] if tops else point
        return _state(description, top, point, entries, found, gaps if found else [top])

    def _before(self, point: Snapshot | None) -> Iterator[State]:
        points = self.points()
        return map(self.at, reversed(points[: points.index(point) if point else None]))

    def _versions(self, entry: Entry, description: Description, at: Snapshot) -> Iterator[Version]:
        """Newest first. Its origin's are its own too if a promotion has moved them there."""
        if replica := self._replica(entry, description):
            existed = entry.created is not None and entry.created < at.created
            yield from self._history.lineage(replica) if existed else reversed(replica.snapshots)

    def _replica(self, entry: Entry, description: Description) -> Dataset | None:
        # A source that has been restored has stamped its replicas with new GUIDs.
        renamed = self.description.top + entry.name.removeprefix(description.top)
        return self._stamped.get(entry.guid) or self._named.get(renamed)

    def _created(self, version: Version) -> int:
        return self.backup.snapshots[version.name].created


def _lack(state: State) -> str:
    more = f" and {len(state.gaps) - 5} more" * (len(state.gaps) > 5)
    return f"at {state.title}: it lacks {', '.join(state.gaps[:5])}{more}."


def _state(
    description: Description,
    top: str,
    point: Snapshot | None,
    entries: list[Entry],
    found: dict[int, Version],
    gaps: list[str],
) -> State:
    members: dict[str, Member] = {}
    notes = [
        f"{n} was excluded from the backup."
        for n in description.excluded
        if names.is_within(n, top)
    ]
    # The record keeps destroyed datasets for a while, and a new one may have taken the name.
    for entry in sorted(entries, key=lambda entry: -(entry.created or 0)):
        if entry.guid in found:
            name = free_name(f"{entry.name}-old", members) if entry.name in members else entry.name
            members[name] = Member(entry._replace(name=name), found[entry.guid])
    parents = {
        above for name in members for above in names.upwards(name) if names.is_within(above, top)
    }
    for entry in (entry for entry in entries if entry.name not in members):
        is_shell = entry.unwanted and entry.type == "filesystem" and not entry.origin
        if entry.name in parents or (is_shell and names.parent_of(entry.name) in members):
            members[entry.name] = Member(entry, None)
            notes.append(f"{entry.name} has no snapshot in the backup, and comes back empty.")
        elif entry.name not in gaps:
            notes.append(f"{entry.name} had no snapshot by then, and is left out.")
    for name in parents - members.keys():
        members[name] = Member(Entry(0, name, "filesystem", None, None, {"canmount": "off"}), None)
    ordered = [members[name] for name in sorted(members, key=lambda name: name.split("/"))]
    return State(description, top, point, ordered, gaps, notes)
