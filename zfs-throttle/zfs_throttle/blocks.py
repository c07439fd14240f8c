"""A pool's block sizes, and what they mean for a resilver."""

import re
from collections import defaultdict
from typing import NamedTuple

from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.shell import LOCAL, run
from zfscore.vdevs import read_topology

_GROUP = re.compile(r"(?m)^\t((?:mirror|raidz\d|draid\S*)-\d+)\t(\d+)\t(\d+)")


class Share(NamedTuple):
    """The part of a pool that is in blocks of one size."""

    block_size: int
    bytes: int
    blocks: float
    datasets: list[str]


class Group(NamedTuple):
    """A mirror or raidz. A raidz's sizes add up all of its disks, and a mirror's are one disk's."""

    name: str
    size: int
    allocated: int


def by_property(pool: str) -> list[Share]:
    """As if all data were in the size that its dataset is set to."""
    spaces = ("usedbydataset", "usedbysnapshots")
    tree = list_tree(
        [pool], ["recordsize", "volblocksize", "compressratio", *spaces], history=False
    )
    members = defaultdict(list)
    for dataset in tree.values():
        setting = dataset.properties.get("volblocksize") or dataset.properties["recordsize"]
        members[int(setting)].append(dataset)
    shares = []
    for size, datasets in sorted(members.items()):
        stored = [sum(int(d.properties[key]) for key in spaces) for d in datasets]
        ratios = [float(d.properties["compressratio"].rstrip("x")) for d in datasets]
        blocks = sum(n * ratio / size for n, ratio in zip(stored, ratios, strict=True))
        shares.append(Share(size, sum(stored), blocks, [d.name for d in datasets]))
    return shares


def by_scan(pool: str) -> list[Share]:
    """Counts the blocks themselves, which reads all of the pool's metadata."""
    topology = read_topology(pool)
    # By its devices, since a pool need not be in the cache file.
    places = [word for leaf in topology.leaves() for word in ("-p", leaf.name)]
    output = run(LOCAL, "zdb", "-e", *places, "-LPbb", str(topology.guid))
    table = output.partition("Block Size Histogram")[2]
    # The size, then a count, a size and a running total for each of psize, lsize and asize.
    rows = re.findall(r"(?m)^(\d+)\t(\d+)\t(\d+)\t", table)
    if not rows:
        raise Problem("zdb printed no histogram of block sizes.")
    return [Share(int(size), int(total), int(n), []) for size, n, total in rows if int(n)]


def groups_of(pool: str) -> list[Group]:
    output = run(LOCAL, "zpool", "list", "-Hpv", pool)
    logs = {top.name for top in read_topology(pool).tops if top.role == "log"}
    found = _GROUP.findall(output)
    return [Group(name, int(size), int(used)) for name, size, used in found if name not in logs]


def resilver_seconds(size: int, block_size: float, iops: int) -> float:
    """At worst each block is one random read, and a group reads no more than one of its disks."""
    return size / block_size / iops


def mean_block_size(shares: list[Share]) -> float:
    return sum(share.bytes for share in shares) / sum(share.blocks for share in shares)


def commonest(shares: list[Share]) -> int:
    return max(shares, key=lambda share: share.bytes).block_size
