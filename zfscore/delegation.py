"""Reading the output of `zfs allow`."""

import re
from collections.abc import Collection

_HEADING = re.compile(r"---- Permissions on (.+?) -*$")
_GRANT = re.compile(r"\t(everyone|user .+|group .+|@\S+) (\S+)$")


def rights_below(dataset: str, output: str, user: str, groups: Collection[str]) -> frozenset[str]:
    """What `user` may do both on `dataset` and below it, given `zfs allow DATASET`."""
    grantees = {"everyone", f"user {user}", *(f"group {group}" for group in groups)}
    sets: dict[str, set[str]] = {}
    here: set[str] = set()
    below: set[str] = set()
    place = section = ""
    for line in output.splitlines():
        if heading := _HEADING.match(line):
            place = heading[1]
        elif not line.startswith("\t"):
            section = line
        elif grant := _GRANT.match(line):
            who, rights = grant[1], set(grant[2].split(","))
            if who.startswith("@"):
                sets.setdefault(who, set()).update(rights)
            elif who in grantees:
                if "Descendent" in section:
                    below |= rights
                if ("Local" if place == dataset else "Descendent") in section:
                    here |= rights
    return _expanded(here, sets) & _expanded(below, sets)


def _expanded(rights: set[str], sets: dict[str, set[str]]) -> frozenset[str]:
    while more := {right for name in rights for right in sets.get(name, ())} - rights:
        rights = rights | more
    return frozenset(right for right in rights if not right.startswith("@"))


def written(dataset: str, rights: Collection[str]) -> str:
    """What `zfs allow` would print if everyone had just these."""
    grant = f"\teveryone {','.join(sorted(rights))}"
    return f"---- Permissions on {dataset} ----\nLocal+Descendent permissions:\n{grant}\n"
