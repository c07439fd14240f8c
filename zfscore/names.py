"""The rules for dataset and snapshot names, as OpenZFS's zfs_namecheck.c has them."""

import re
from collections.abc import Iterator

from zfscore.errors import Problem

MAX_LENGTH = 255
MAX_DEPTH = 50
# What the suite calls its scheduled snapshots.
SCHEDULED_LABEL = re.compile(r"auto-(\d{4})" + r"-(\d\d)" * 5, re.ASCII)

_PART = r"(?!\.\.?(?:[/@]|\Z))[A-Za-z0-9_.: -]+"
_LABEL = re.compile(_PART)
_DATASET = re.compile(rf"(?=[A-Za-z]){_PART}(?:/{_PART})*")
_ALPHABET = "Names consist of letters, digits, spaces and - _ . : only"


def fits(name: str) -> bool:
    return len(name) <= MAX_LENGTH and name.count("/") < MAX_DEPTH


def is_dataset(name: str) -> bool:
    return fits(name) and bool(_DATASET.fullmatch(name))


def is_snapshot(name: str) -> bool:
    dataset, _, label = name.partition("@")
    return fits(name) and is_dataset(dataset) and bool(_LABEL.fullmatch(label))


def check_dataset(name: str) -> str:
    if not is_dataset(name):
        raise Problem(
            f"{name[:MAX_LENGTH]!r} is not a dataset name.",
            f"{_ALPHABET}, start with the pool and have at most {MAX_LENGTH} characters.",
            "List the datasets with: zfs list",
        )
    return name


def check_label(label: str) -> str:
    """Checks the part of a snapshot's name that follows the @."""
    if not (fits(label) and _LABEL.fullmatch(label)):
        raise Problem(f"{label[:MAX_LENGTH]!r} is not a snapshot name.", f"{_ALPHABET}.")
    return label


def pool_of(name: str) -> str:
    return re.split("[/@#]", name, maxsplit=1)[0]


def dataset_of(snapshot: str) -> str:
    return snapshot.partition("@")[0]


def parent_of(dataset: str) -> str:
    return dataset.rpartition("/")[0]


def leaf_of(dataset: str) -> str:
    return dataset.rpartition("/")[2]


def is_within(dataset: str, top: str) -> bool:
    return dataset == top or dataset.startswith(top + "/")


def upwards(dataset: str) -> Iterator[str]:
    """The dataset, its parent, and so on up to the pool."""
    while dataset:
        yield dataset
        dataset = parent_of(dataset)
