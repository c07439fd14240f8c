"""The user properties that say whose replica a dataset is. docs/formats.md describes them."""

from typing import Literal, NamedTuple, cast, get_args

from zfscore.errors import Problem
from zfscore.model import Dataset

OWNER = "lpreserver:replica"
STAMP = "lpreserver:source"
# For people: replicas are matched by GUID.
SOURCE_NAME = "lpreserver:name"
RECORDED = "lpreserver:recorded"
ADOPTED = "lpreserver:adopted"
CONTINUED = "lpreserver:continued"
RECORD = "lpreserver:record"
# On a client's dataset, by its server: for how many days that keeps every snapshot. 0 is for good.
KEPT_DAYS = "lpreserver:kept-days"
FORMAT_VERSION = "1"

Role = Literal["live", "gone", "aside", "placeholder"]


class Owner(NamedTuple):
    machine: str
    dataset: str

    def __str__(self) -> str:
        return f"{FORMAT_VERSION} {self.machine} {self.dataset}"


class Stamp(NamedTuple):
    source_guid: int
    role: Role
    # Changing `send -L` between increments has zeroed files, so the first choice is kept.
    large_blocks: bool

    def __str__(self) -> str:
        blocks = "large" if self.large_blocks else "small"
        return f"{FORMAT_VERSION} {self.source_guid} {self.role} {blocks}"


def claim_key(name: str) -> str:
    """The property of REMOTEDS that reserves `name` until its replica exists."""
    return f"lpreserver:claim:{name.encode().hex()}"


def staging(root: str) -> str:
    """Where a replacement for `root` is built. No replica name has a colon."""
    return f"{root}:next"


def owner_in(dataset: Dataset, key: str = OWNER) -> Owner | None:
    if key not in dataset.local:
        return None
    match dataset.local[key].split(" ", 2):
        case ["1", machine, source]:
            return Owner(machine, source)
    raise unreadable(dataset.name, key)


def stamp_of(dataset: Dataset) -> Stamp | None:
    if STAMP not in dataset.local:
        return None
    match dataset.local[STAMP].split(" "):
        case ["1", guid, role, blocks] if guid.isdecimal() and role in get_args(Role):
            return Stamp(int(guid), cast(Role, role), blocks == "large")
    raise unreadable(dataset.name, STAMP)


def takes_large_blocks(replica: Dataset) -> bool:
    # Without a stamp, -L is left off: ZFS refuses that if it is wrong, but not the reverse.
    stamp = stamp_of(replica)
    return bool(stamp and stamp.large_blocks)


def unreadable(name: str, key: str) -> Problem:
    return Problem(
        f"{key} on {name} cannot be read.",
        "A newer lpreserver wrote it, or it was changed by hand.",
        "Upgrade lpreserver on this machine.",
    )
