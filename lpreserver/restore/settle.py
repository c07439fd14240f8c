"""Giving datasets that have arrived their names, relations, keys and properties.

Each step looks at the pool first, so all can be run again after a cut.
"""

import shlex
from collections.abc import Iterator, Mapping

from lpreserver.replication.history import in_creation_order
from lpreserver.restore.backup import Entry
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.plan import Restoration
from lpreserver.restore.state import Member
from zfscore import libzfs, lzc, names, pools
from zfscore.errors import Problem, ZfsError
from zfscore.model import Dataset
from zfscore.shell import LOCAL, options, run
from zfscore.threads import in_parallel

_OF_MOUNTING = ("mountpoint", "canmount")


def settle(job: Restoration, places: Mapping[str, str], keyring: Keyring) -> list[Problem]:
    """`places` says where each member was received. Returns warnings."""
    members = _in_order(job)
    warnings = list(_promote(members, places))
    roots = {place: name for name, place in places.items() if _is_own_root(place)}
    keyring.unlock(roots, asked_for=_with_passphrase(job))
    by_name = {member.entry.name: member.entry for member in members}
    for entry, last in members:
        name = job.renamed(entry.name)
        if not lzc.exists(name):
            if last:
                lzc.rename(places[entry.name], name)
            else:
                warnings += _create_empty(job, entry)
        _rejoin(entry, by_name.get(names.parent_of(entry.name)), name)
    if lzc.exists(job.scratch):
        try:
            run(LOCAL, "zfs", "destroy", "-r", job.scratch)
        except ZfsError:
            warnings.append(Problem(f"{job.scratch} stays, as it holds the origins of clones."))
    altroot = pools.read_pool(names.pool_of(job.destination)).properties.get("altroot", "")
    refusals = in_parallel(lambda m: _set_properties(job, m.entry, altroot), members, 16)
    return warnings + [problem for problems in refusals for problem in problems]


def unlock(job: Restoration, keyring: Keyring) -> None:
    """After a new import. It asks for nothing, as `settle` has."""
    restored = {job.renamed(entry.name): entry.name for entry, _ in job.state.members}
    roots = {name: old for name, old in restored.items() if _is_own_root(name)}
    Keyring(keyring.secrets, may_ask=False).unlock(roots)


def rejoin(job: Restoration, keyring: Keyring) -> list[Problem]:
    """With keys that have come to light since. Returns a warning for each that stays apart."""
    entries = {m.entry.name: m.entry for m in _in_order(job) if m.entry.encryptionroot and m.last}
    roots = {job.renamed(name): name for name in entries if _is_own_root(job.renamed(name))}
    apart = {n: old for n, old in roots.items() if _belongs_to(entries[old], entries)}
    above = {_root_of(names.parent_of(name)) for name in apart} & roots.keys()
    keyring.unlock(apart | {name: roots[name] for name in above})
    warnings = []
    for name, old in roots.items():
        entry = entries[old]
        _rejoin(entry, entries.get(names.parent_of(old)), name)
        if _is_own_root(name):
            location = job.adapt(entries.get(entry.encryptionroot or "", entry)).get("keylocation")
            libzfs.set_properties(name, {"keylocation": location or "prompt"})
            if name in apart:
                warnings.append(
                    Problem(
                        f"{name} needs its key loaded separately.",
                        "The key was not given, or has changed since this dataset was last sent.",
                        f"To share its parent's again: zfs change-key -l -i {shlex.quote(name)}",
                    )
                )
    return warnings


def _with_passphrase(job: Restoration) -> set[str]:
    """The members whose key was typed in. The others' may turn up in the restored files."""
    entries = {entry.name: entry for entry in job.state.description.entries}

    def is_typed(entry: Entry) -> bool:
        root = entries.get(entry.encryptionroot or "", entry)
        return root.properties.get("keylocation", "prompt") == "prompt"

    return {member.entry.name for member in job.state.members if is_typed(member.entry)}


def _in_order(job: Restoration) -> list[Member]:
    members = {member.entry.name: member for member in job.state.members}
    graph = [
        Dataset(name, 0, properties={"origin": entry.origin} if entry.origin else {})
        for name, (entry, _) in members.items()
    ]
    return [members[dataset.name] for dataset in in_creation_order(graph)]


def _promote(members: list[Member], places: Mapping[str, str]) -> Iterator[Problem]:
    """On the source, nothing was a clone of what comes after it here, or of what is not wanted."""
    earlier: set[str] = set()
    for place in (places[member.entry.name] for member in members if member.last):
        try:
            while (origin := _origin_of(place)) and names.dataset_of(origin) not in earlier:
                lzc.promote(place)
        except ZfsError as problem:
            yield problem
        earlier.add(place)


def _origin_of(dataset: str) -> str:
    return libzfs.get_properties(dataset, ["origin"]).get("origin", "")


def _root_of(dataset: str) -> str:
    return libzfs.get_properties(dataset, ["encryptionroot"]).get("encryptionroot", "")


def _is_own_root(dataset: str) -> bool:
    return _root_of(dataset) == dataset


def _belongs_to(entry: Entry, entries: Mapping[str, Entry]) -> bool:
    parent = entries.get(names.parent_of(entry.name))
    return bool(parent and parent.encryptionroot == entry.encryptionroot != entry.name)


def _rejoin(entry: Entry, parent: Entry | None, name: str) -> None:
    """Each raw stream arrives as its own encryption root."""
    if not (parent and entry.encryptionroot and _belongs_to(entry, {parent.name: parent})):
        return
    above = names.parent_of(name)
    # ZFS wraps the key anew, which is safe even if the two had different passphrases by now.
    if _is_own_root(name) and _root_of(above) and not is_locked(name) and not is_locked(above):
        run(LOCAL, "zfs", "change-key", "-i", name)


def _create_empty(job: Restoration, entry: Entry) -> list[Problem]:
    name = job.renamed(entry.name)
    above = names.parent_of(name)
    is_open = bool(_root_of(above)) and not is_locked(above)
    properties = {key: v for key, v in job.properties(entry).items() if key in _OF_MOUNTING}
    if is_locked(above) or (is_open and entry.guid and not entry.encryptionroot):
        properties["encryption"] = "off"
    run(LOCAL, "zfs", "create", "-u", *options("-o", properties), name)
    if entry.encryptionroot and not is_open:
        return [Problem(f"{name} could not be encrypted again, so it has canmount=off.")]
    return []


def _set_properties(job: Restoration, entry: Entry, altroot: str) -> list[Problem]:
    name, wanted = job.renamed(entry.name), job.properties(entry)
    if entry.encryptionroot and not _root_of(name):
        wanted["canmount"] = "off"

    def differing() -> dict[str, str]:
        found = libzfs.get_properties(name, wanted)
        if altroot and "mountpoint" in found:
            found["mountpoint"] = found["mountpoint"].removeprefix(altroot) or "/"
        return {key: value for key, value in wanted.items() if found.get(key) != value}

    # Also those that it would inherit, so that they are its own again.
    changes = {k: v for k, v in wanted.items() if ":" not in k and k not in _OF_MOUNTING}
    reasons = {}
    try:
        if changes := changes | differing():
            libzfs.set_properties(name, changes)
    except ZfsError:
        for key, value in changes.items():
            try:
                libzfs.set_properties(name, {key: value})
            except ZfsError as problem:
                reasons[key] = problem.why
    if entry.origin_properties and (origin := _origin_of(name)):
        libzfs.set_properties(origin, entry.origin_properties)
    return [
        Problem(f"{name} did not get {key}={value[:80]} back.", reasons.get(key, ""))
        for key, value in differing().items()
    ]
