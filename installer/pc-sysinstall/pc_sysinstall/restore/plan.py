"""What a backup becomes on a new pool. It reads no pool."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from beadm import records
from lpreserver.restore.backup import Backup, Entry
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import State
from pc_sysinstall.plan.layout import PoolPlan, top_properties
from zfscore import names
from zfscore.errors import Problem
from zfscore.partitions import MIB
from zfscore.shell import options

# These belong to the old disks or to one import. `comment` is set at the end.
_OF_THE_OLD_POOL = ("ashift", "altroot", "cachefile", "bootfs", "readonly", "comment")
# For the initramfs builds, and for the system to start.
_WORKING_ROOM = 512 * MIB
_INSTEAD = "Its datasets can be fetched with: lpreserver replicate restore"


def restoration(backup: Backup, state: State, pool: str) -> Restoration:
    """A raw stream cannot replace a pool's top dataset, so an encrypted one goes a level down."""
    below = state.top.partition("/")[2]
    if not below and state.members[0].entry.encryptionroot:
        below = "encrypted"
    destination = f"{pool}/{below}".rstrip("/")
    adapt = partial(_properties, state, destination)
    return Restoration(backup, state, destination, adapt, with_origins=True)


def _properties(state: State, destination: str, entry: Entry) -> Mapping[str, str]:
    properties = dict(entry.properties)
    altroot = state.description.pool["properties"].get("altroot", "").rstrip("/")
    if altroot and "mountpoint" in properties:
        properties["mountpoint"] = properties["mountpoint"].removeprefix(altroot) or "/"
    # Programs know the paths, which would otherwise change with the name.
    if entry.name == state.top and entry.type == "filesystem" and destination != state.top:
        properties.setdefault("mountpoint", f"/{state.top}")
    return properties


def environments(state: State) -> dict[str, Entry]:
    """Those that could boot, by their dataset."""
    managed = {entry.name for entry, _ in state.members if records.FORMAT in entry.properties}
    found = {
        entry.name: entry
        for entry, last in state.members
        if last
        and names.parent_of(entry.name) in managed
        and entry.properties.get("mountpoint") == "/"
        and not entry.properties.get(records.UNFINISHED)
    }
    if not found:
        why = "every boot environment is missing" if managed else "beadm did not manage it"
        raise Problem(f"The backup of {state.top} holds no system that can boot", why, _INSTEAD)
    return found


def default_environment(state: State, wanted: str = "") -> Entry:
    """The one that was active; if that had no snapshot yet, the one that it was cloned from."""
    bootable = environments(state)
    by_name = {names.leaf_of(name): entry for name, entry in bootable.items()}
    if wanted and wanted not in by_name:
        raise Problem(f"There is no environment '{wanted}'", f"there are: {', '.join(by_name)}")
    origins = {e.name: names.dataset_of(e.origin or "") for e in state.description.entries}
    name = state.description.pool.get("bootfs") or ""
    while name in origins and name not in bootable:
        name = origins.pop(name)
    chosen = by_name.get(wanted) or bootable.get(name) or max(bootable.values(), key=_last_booted)
    empty = [entry.name for entry, last in state.members if not last]
    for lost in (*state.description.excluded, *state.gaps, *empty):
        if names.is_within(lost, chosen.name):
            raise Problem(f"{chosen.name} cannot boot", f"the backup lacks {lost}", _INSTEAD)
    return chosen


def _last_booted(entry: Entry) -> int:
    booted = entry.properties.get(records.BOOTED, "")
    return int(booted) if booted.isdecimal() else 0


def pool_options(job: Restoration, pool: PoolPlan, known: Collection[str]) -> list[str]:
    """It gets no feature that the old one lacked, or the restored ZFS might not import it."""
    old = job.state.description.pool
    if unknown := sorted(set(old["features"]) - set(known)):
        raise Problem("The backup needs a newer OpenZFS than this", f"it uses {', '.join(unknown)}")
    properties = {k: v for k, v in old["properties"].items() if k not in _OF_THE_OLD_POOL}
    features = {f"feature@{name}": "enabled" for name in old.get("enabled", ()) if name in known}
    top = {**top_properties(pool.part), "mountpoint": "none"}
    if job.destination == pool.name:
        own = job.properties(job.state.members[0].entry)
        top = {key: own[key] for key in ("mountpoint", "canmount") if key in own}
    return [*["-d"] * bool(features), *options("-o", properties | features), *options("-O", top)]


def space_needed(job: Restoration, size: int, pool: PoolPlan) -> int:
    """`size` is what the streams take up on the backup server, whose disks pad blocks otherwise."""
    is_raidz = any(vdev.shape.startswith("raidz") for vdev in pool.part.vdevs)
    return int(size * (1.25 if is_raidz else 1.05)) + sum(_reserved(job.state)) + _WORKING_ROOM


def _reserved(state: State) -> Iterator[int]:
    for entry, _ in state.members:
        wanted = (entry.properties.get(key, "") for key in ("reservation", "refreservation"))
        yield max(int(value) if value.isdecimal() else 0 for value in wanted)
