"""Listing datasets, snapshots and bookmarks. The same parser serves local and remote pools."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from sys import intern

from zfscore.errors import Problem
from zfscore.model import Dataset, Version
from zfscore.shell import LOCAL, Command, Outcome

_PIECE = 1 << 16


def datasets_command(
    tops: Sequence[str], properties: Sequence[str], *, recursive: bool = True
) -> Command:
    return [
        *("zfs", "get", "-Hp", *(["-r"] if recursive else []), "-t", "filesystem,volume"),
        *("-o", "name,property,source,value", ",".join(["guid", *properties]), *tops),
    ]


def versions_command(tops: Sequence[str], *, recursive: bool = True) -> Command:
    # Any other column makes zfs read every property of every snapshot, several times slower.
    return [
        *("zfs", "list", "-Hp", *(["-r"] if recursive else ["-d", "1"])),
        *("-t", "snapshot,bookmark", "-o", "name,guid,createtxg", *tops),
    ]


def listed(command: Command, outcome: Outcome) -> str:
    """The output of a listing, in which a dataset that does not exist is simply absent."""
    complaints = outcome.errors.splitlines()
    if complaints and all(line.endswith("dataset does not exist") for line in complaints):
        return outcome.output
    # After an I/O error zfs complains but exits 0, and what is missing would pass for destroyed.
    is_partial = any(line.startswith("cannot iterate") for line in complaints)
    return outcome._replace(status=outcome.status or is_partial).checked(command)


def _lines(output: str) -> Iterator[str]:
    """A piece at a time: a million lines at once would take three times the room of their text."""
    start = 0
    while (end := output.find("\n", start + _PIECE)) >= 0:
        yield from output[start:end].split("\n")
        start = end + 1
    if rest := output[start:]:
        yield from rest.removesuffix("\n").split("\n")


def rows(output: str, columns: int) -> Iterator[list[str]]:
    """Splits `-H` output. Only the last column may be free text, with tabs and line breaks."""
    row: list[str] = []
    for line in _lines(output):
        fields = line.split("\t", columns - 1)
        if len(fields) == columns:
            if row:
                yield row
            row = fields
        elif row:
            row[-1] += "\n" + line
    if row:
        yield row


def parse_tree(datasets: str, versions: str = "") -> dict[str, Dataset]:
    """Builds a tree from the output of `datasets_command` and `versions_command`."""
    values: dict[str, dict[str, str]] = defaultdict(dict)
    local: dict[str, dict[str, str]] = defaultdict(dict)
    for name, key, source, value in rows(datasets, 4):
        if value not in ("-", ""):
            values[name][intern(key)] = value
            if source in ("local", "received"):
                local[name][key] = value

    history: dict[str, list[Version]] = {name: [] for name in values}
    for name, guid, txg in rows(versions, 3):
        is_bookmark = "#" in name
        dataset, _, label = name.partition("#" if is_bookmark else "@")
        # The two listings are not one instant: a dataset may be in only one of them.
        if dataset in history:
            version = Version(intern(dataset), intern(label), int(guid), int(txg), is_bookmark)
            history[dataset].append(version)

    tree = {}
    for name in sorted(values):
        ordered = sorted(history.pop(name), key=attrgetter("txg"))
        tree[name] = Dataset(
            name,
            int(values[name]["guid"]),
            tuple(v for v in ordered if not v.is_bookmark),
            tuple(v for v in ordered if v.is_bookmark),
            values[name],
            local[name],
        )
    return tree


def list_tree(
    tops: Sequence[str],
    properties: Sequence[str] = (),
    *,
    recursive: bool = True,
    history: bool = True,
) -> dict[str, Dataset]:
    """Lists this machine's datasets at and below `tops`."""
    if not tops:
        return {}
    commands = [datasets_command(tops, properties, recursive=recursive)]
    if history:
        commands.append(versions_command(tops, recursive=recursive))
    return parse_tree(*map(listed, commands, LOCAL.run_all(commands)))


def snapshot_values(datasets: Sequence[str], key: str) -> dict[str, str]:
    """The user property `key` of those snapshots of `datasets` that have it."""
    command = ["zfs", "get", "-H", "-d", "1", "-t", "snapshot", "-s", "local,received"]
    command += ["-o", "name,property,value", key, *datasets]
    output = listed(command, LOCAL.run_all([command])[0])
    return {name: value for name, _, value in rows(output, 3)}


def no_such_dataset(name: str) -> Problem:
    return Problem(
        f"Dataset {name!r} does not exist.",
        "It was renamed or destroyed, or its pool is not imported.",
        "List the datasets with: zfs list",
    )


def origins_in(pool: str) -> dict[str, str]:
    """The origin of each clone in a pool."""
    datasets = list_tree([pool], ["origin"], history=False).values()
    return {dataset.name: dataset.origin for dataset in datasets if dataset.origin}
