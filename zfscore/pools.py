"""A pool's properties, features and devices."""

import re
from typing import NamedTuple

from zfscore.listing import rows
from zfscore.shell import LOCAL, Command, run

_CLASS_HEADING = re.compile(r"(dedup|special|logs|cache|spare) +-")


class Pool(NamedTuple):
    properties: dict[str, str]
    # The properties that someone has set.
    local: dict[str, str]
    # Each feature is disabled, enabled or active.
    features: dict[str, str]


class Device(NamedTuple):
    """A disk, a group such as `mirror-0`, or a class such as `logs`."""

    name: str
    children: list["Device"]


class Importable(NamedTuple):
    name: str
    guid: str
    comment: str


def properties_command(pool: str) -> Command:
    return ["zpool", "get", "-Hp", "-o", "property,source,value", "all", pool]


def parse_pool(output: str) -> Pool:
    pool = Pool({}, {}, {})
    for key, source, value in rows(output, 3):
        if key.startswith("feature@"):
            pool.features[key.removeprefix("feature@")] = value
        elif value != "-":
            pool.properties[key] = value
            if source == "local":
                pool.local[key] = value
    return pool


def read_pool(pool: str) -> Pool:
    return parse_pool(run(LOCAL, *properties_command(pool)))


def capacities() -> dict[str, int]:
    """How full each pool is, in percent. One that has faulted is left out."""
    output = run(LOCAL, "zpool", "list", "-Hp", "-o", "name,capacity")
    return {name: int(used) for name, used in rows(output, 2) if used.isdecimal()}


def devices_command(pool: str) -> Command:
    return ["zpool", "status", "-P", pool]


def pool_members() -> dict[str, str]:
    """The pool of each device in an imported pool."""
    members, pool = {}, ""
    for line in run(LOCAL, "zpool", "list", "-HPLv", "-o", "name").splitlines():
        name = line.strip().split("\t")[0]
        if name.startswith("/"):
            members[name] = pool
        elif not line[0].isspace() and not _CLASS_HEADING.match(line):
            pool = name
    return members


def importable_pools() -> list[Importable]:
    # It fails when there are none.
    output = LOCAL.run_all([["zpool", "import"]])[0].output
    blocks = re.split(r"(?m)^(?= *pool: )", output)[1:]
    fields = [dict(re.findall(r"(?m)^ *(pool|id|comment): (.*)$", block)) for block in blocks]
    return [Importable(each["pool"], each["id"], each.get("comment", "")) for each in fields]


def parse_devices(output: str) -> list[Device]:
    """The pool itself, then its classes of devices. `zpool status` indents by two per level."""
    levels: list[list[Device]] = [[]]
    table = output.partition("\nconfig:\n\n")[2].partition("\n\n")[0]
    for line in table.splitlines()[1:]:
        depth = (len(line) - 1 - len(line.lstrip())) // 2
        device = Device(line.split()[0], [])
        levels[depth].append(device)
        levels[depth + 1 :] = [device.children]
    return levels[0]
