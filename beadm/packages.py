"""The Debian packages of a mounted system."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from zfscore.listing import rows
from zfscore.shell import attempt


class Difference(NamedTuple):
    package: str
    before: str | None
    after: str | None


def installed(root: Path, names: Sequence[str] = ()) -> dict[str, str]:
    """The versions of all fully installed packages, or of those among `names`."""
    return {
        name if architecture in ("amd64", "all") else f"{name}:{architecture}": version
        for status, architecture, name, version in _query(root, names)
        if status in ("installed", "triggers-pending", "triggers-awaited")
    }


def is_half_done(root: Path) -> bool:
    return any(row[0] in ("half-installed", "unpacked", "half-configured") for row in _query(root))


def _query(root: Path, names: Sequence[str] = ()) -> Iterator[list[str]]:
    columns = "${db:Status-Status}\t${Architecture}\t${Package}\t${Version}\n"
    command = ["dpkg-query", f"--admindir={root / 'var/lib/dpkg'}", "-W", "-f", columns, *names]
    outcome = attempt(command)
    # 1 only says that one of the names is unknown.
    return rows(outcome.output if outcome.status == 1 else outcome.checked(command), 4)


def is_newer(version: str, than: str) -> bool:
    return attempt(["dpkg", "--compare-versions", version, "gt", than]).status == 0


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name, before.get(name), after.get(name))
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
