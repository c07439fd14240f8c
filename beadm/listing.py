"""`beadm list`, in the original's columns."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from beadm import faults, notices, records
from beadm.model import Environment, System
from zfscore import libzfs, names
from zfscore.listing import rows
from zfscore.model import Dataset
from zfscore.shell import LOCAL, run

_SIZES = {
    "used": "used",
    **dict.fromkeys(("usedbydataset", "usedds"), "usedbydataset"),
    **dict.fromkeys(("usedbysnapshots", "usedsnap"), "usedbysnapshots"),
    **dict.fromkeys(("usedbyrefreservation", "usedrefreserv"), "usedbyrefreservation"),
}


class Snapshot(NamedTuple):
    name: str
    used: int
    created: int


class Row(NamedTuple):
    name: str
    active: str
    mountpoint: str
    space: int
    created: int

    def fields(self) -> list[str]:
        created = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.created))
        return [self.name, self.active or "-", self.mountpoint or "-", size(self.space), created]


def size(count: float) -> str:
    for unit in "KMGTP":
        count /= 1024
        if count < 1023.95 or unit == "P":
            break
    return f"{count:.1f}{unit}"


def read_snapshots(system: System, *, all_of_them: bool) -> dict[str, Snapshot]:
    """Only the origins, unless all are wanted: a schedule leaves thousands."""
    if all_of_them:
        command = ["zfs", "list", "-Hpr", "-t", "snapshot", "-s", "createtxg"]
        output = run(LOCAL, *command, "-o", "name,used,creation", system.container.name)
        return {name: Snapshot(name, int(used), int(at)) for name, used, at in rows(output, 3)}
    origins = {d.origin for e in system.environments for d in e.datasets if d.origin}
    found = {name: libzfs.get_properties(name, ["used", "creation"]) for name in origins}
    return {n: Snapshot(n, int(p["used"]), int(p["creation"])) for n, p in found.items()}


class Listing(NamedTuple):
    system: System
    snapshots: Mapping[str, Snapshot]
    # Space as if the other environments were gone.
    alone: bool = False

    def active(self, environment: Environment) -> str:
        system = self.system
        flags = {"N": system.running, "R": system.default, "T": system.on_trial}
        return "".join(flag for flag, holder in flags.items() if holder is environment)

    def space(self, dataset: Dataset) -> int:
        def number(key: str) -> int:
            return int(dataset.properties.get(key, 0))

        if self.alone and dataset.origin:
            return number("referenced")
        own = number("usedbydataset") + number("usedbyrefreservation")
        origin = self.snapshots.get(dataset.origin or "")
        return (
            own if self.alone else own + number("usedbysnapshots") + (origin.used if origin else 0)
        )

    def row(self, environment: Environment) -> Row:
        return Row(
            environment.name,
            self.active(environment),
            self.system.mounted_at(environment.dataset) or "",
            sum(map(self.space, environment.datasets)),
            environment.created,
        )

    def sort_key(self, key: str) -> Callable[[Environment], tuple[str, int]]:
        age = {environment.name: n for n, environment in enumerate(self.system.environments)}

        def value(environment: Environment) -> tuple[str, int]:
            top = environment.datasets[0]
            if key in ("name", "origin"):
                return environment.name if key == "name" else top.origin or "", 0
            if key in _SIZES:
                return "", int(top.properties[_SIZES[key]])
            return "", self.row(environment).space if key == "space" else age[environment.name]

        return value

    def details(self, environment: Environment, *, with_snapshots: bool) -> list[Row]:
        found = []
        for dataset in environment.datasets:
            active = self.active(environment) if dataset.name == environment.dataset else ""
            place = self.system.mounted_at(dataset.name) or ""
            created = int(dataset.properties["creation"])
            found.append(Row(f"  {dataset.name}", active, place, self.space(dataset), created))
            if origin := self.snapshots.get(dataset.origin or ""):
                short = origin.name.removeprefix(f"{self.system.container.name}/")
                found.append(Row(f"    {short}", "", "", origin.used, origin.created))
            for snapshot in self.snapshots_of(dataset) if with_snapshots else ():
                found.append(Row(f"  {snapshot.name}", "", "", snapshot.used, snapshot.created))
        return found

    def snapshots_of(self, dataset: Dataset) -> list[Snapshot]:
        return [s for s in self.snapshots.values() if names.dataset_of(s.name) == dataset.name]

    def as_dict(self, environment: Environment, *, with_snapshots: bool) -> dict[str, object]:
        row, trial = self.row(environment), environment.trial
        datasets = [
            {"name": d.name, "origin": d.origin, "space": self.space(d)}
            | ({"snapshots": [s._asdict() for s in self.snapshots_of(d)]} if with_snapshots else {})
            for d in environment.datasets
        ]
        return {
            **row._asdict(),
            "mountpoint": row.mountpoint or None,
            "running": "N" in row.active,
            "default": "R" in row.active,
            "next_boot": trial and ("try" if trial.becomes_default else "once"),
            "automatic": bool(environment.mark(records.AUTOMATIC)),
            "description": environment.mark(records.DESCRIPTION) or None,
            "bootable": not faults.why_unbootable(self.system, environment),
            "kernels": [k.version for k in faults.usable_kernels(self.system, environment)],
            "failure": environment.mark(records.FAILURE) or None,
            "notes": notices.notes_on(self.system, environment),
            "datasets": datasets,
        }


def title(environment: Environment) -> str:
    description = environment.mark(records.DESCRIPTION)
    return environment.name + f" ({description})" * bool(description)


def table(heading: str, groups: Sequence[tuple[str, Sequence[Row]]]) -> list[str]:
    """Each group's title, if it has one, stands alone after a blank line."""
    header = [heading, "Active", "Mountpoint", "Space", "Created"]
    cells = [header, *(row.fields() for _, members in groups for row in members)]
    name, _, place, space = (max(len(line[n]) for line in cells) for n in range(4))

    def line(fields: list[str]) -> str:
        return "{:<{}} {:<6} {:<{}} {:>{}} {}".format(
            fields[0], name, fields[1], fields[2], place, fields[3], max(space, 6), fields[4]
        )

    lines = [line(header)]
    for caption, members in groups:
        lines += ["", caption] * bool(caption) + [line(row.fields()) for row in members]
    return lines
