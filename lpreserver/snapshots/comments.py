"""A dataset's snapshots, with their comments."""

from typing import NamedTuple

from zfscore.listing import listed, no_such_dataset, rows
from zfscore.shell import LOCAL

PROPERTY = "lpreserver:comment"
MAX_LENGTH = 1000


class Described(NamedTuple):
    name: str
    created: int
    used: int
    comment: str | None


def list_with_comments(dataset: str) -> list[Described]:
    command = ["zfs", "list", "-Hp", "-d", "1", "-t", "snapshot", "-s", "createtxg"]
    command += ["-o", f"name,creation,used,{PROPERTY}", dataset]
    outcome = LOCAL.run_all([command])[0]
    output = listed(command, outcome)
    if outcome.status and not output:
        raise no_such_dataset(dataset)
    return [
        Described(name, int(created), int(used), None if comment == "-" else comment)
        for name, created, used, comment in rows(output, 4)
    ]
