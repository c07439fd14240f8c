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

    def __init__(self, backup: Backup, read: Reader, top: str | None = None) -> None:
        self.backup, self._read = backup, read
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
            raise Problem(f"{self._top} is not in {self.backup.root}.")
        return self._named[self._top].name

    def points(self) -> list[Snapshot]:
        """Oldest first."""
        if self._top == self.description.top:
            return self._recorded
        lineage = reversed(list(self._history.lineage(self.backup.tree[self.replica_name()])))
        return [self.backup.snapshots[version.name] for version in lineage]

    def choose(self, moment: Moment | None) -> State:
        """The state at `moment`, or else the newest. It is complete."""
        if not moment:
            return self._newest()
        point = moment.pick(self.points(), self.backup.root)
        state = self.at(point)
        if state.gaps:
            whole = next((s for s in self._before(point) if not s.gaps), None)
            hint = f"The last complete one before it is {whole.title}." if whole else ""
            raise Problem(f"The backup is not complete {_lack(state)}", try_next=hint)
        return state

    def carried_on(self, guid: int) -> State | None:
        """The state with that GUID, if the backup still has all of it."""
        if (newest := self._newest()).guid == guid:
            return newest
        states = (self.at(point) for point in self.points() if point.version.guid == guid)
        return next((state for state in states if not state.gaps), None)

    def at(self, point: Snapshot) -> State:
        later = (s for s in self._recorded if s.created >= point.created)
        carrier = point if point.has_record else next(later, None)
        description = self._read(carrier.version.name) if carrier else self.description
        if not description:
            return State(self.description, self._top, point, [], ["its restore record"], [])
        # Earlier records may be from before a restore that gave the source another name.
        top = description.top + self._top.removeprefix(self.description.top)
        found, gaps, taken = {}, [], set[Version]()
        entries = [e for e in description.entries if names.is_within(e.name, top)]
        # After a promotion two datasets can lay claim to one snapshot, and the older one had it.
        for entry in sorted(entries, key=lambda entry: entry.created or 0):
            versions = list(self._versions(entry, description, point))
            last = next((v for v in versions if v.label == point.label), None)
            earlier = [v for v in versions if self._created(v) <= point.created]
            if not last and entry.unwanted:
                last = next(iter(earlier), None)
            elif not last and (earlier or (entry.created or point.created) < point.created):
                gaps.append(entry.name)
            if last and last not in taken:
                found[entry.guid] = last
                taken.add(last)
        if not any(entry.name == top and entry.guid in found for entry in entries):
            gaps = gaps or [top]
        return _state(description, top, point, entries, found, gaps)

    def _newest(self) -> State:
        points = self.points()
        state = self._as_last_run_left_it(points[-1] if points else None)
        if not state.gaps:
            return state
        for earlier in self._before(None):
            if not earlier.gaps:
                earlier.notes.insert(0, f"The last replication is not complete {_lack(state)}")
                return earlier
        raise Problem(f"The backup is not complete {_lack(state)}", "Nor is any earlier state.")

    def _as_last_run_left_it(self, point: Snapshot | None) -> State:
        """Datasets with a schedule of their own are then newer than the top's snapshot."""
        description = self.description
        entries = [e for e in description.entries if names.is_within(e.name, self._top)]
        if point and (not entries or any(entry.newest is None for entry in entries)):
            return self.at(point)
        found, gaps = {}, []
        for entry in entries:
            replica = self._replica(entry, description)
            own = replica.snapshots if replica else ()
            if last := next((version for version in own if version.guid == entry.newest), None):
                found[entry.guid] = last
            elif entry.newest and not entry.unwanted:
                gaps.append(entry.name)
            # The source has lost its snapshots, or takes none any more.
            elif own:
                found[entry.guid] = own[-1]
        tops = [found[e.guid] for e in entries if e.name == self._top and e.guid in found]
        point = self.backup.snapshots[tops[-1].name] if tops else point
        return _state(description, self._top, point, entries, found, gaps if found else [self._top])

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
        is_older = self.description.pool.get("guid") != description.pool.get("guid")
        return self._stamped.get(entry.guid) or (self._named.get(renamed) if is_older else None)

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
