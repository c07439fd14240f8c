"""Replication beside its peers."""

from contextlib import nullcontext
from typing import NamedTuple

import tools
from rig import sh, write_random, write_text
from table import Case, rotated

from lpreserver.replication import latest


class Leg(NamedTuple):
    title: str
    # How many snapshots are taken before it.
    snapshots: int
    delay: int = 0
    is_timed: bool = True


class Race(NamedTuple):
    title: str
    datasets: int
    legs: list[Leg]
    # These are far behind, and run in the first round only, for at most so many seconds.
    stragglers: dict[str, int | None]
    # Of the file in each dataset; by default from 10 to 400 KiB, and 100 KiB on average.
    size: int | None = None
    is_compressible: bool = False
    # Speeds are given against the fastest of these.
    rivals: tuple[str, ...] = tools.PEERS


_FIRST, _INCREMENT, _NOTHING = Leg("first copy", 1), Leg("increment", 1), Leg("nothing to send", 0)
_SLOW = dict.fromkeys(("syncoid", "zfs-autobackup"), 60)
_STREAM = {"size": 2 << 30, "stragglers": dict.fromkeys(_SLOW), "rivals": ("pipe", *tools.PEERS)}
RACES = {
    "50": Race(
        "50 datasets", 50, [_FIRST, _INCREMENT, _NOTHING, Leg("increment, 50 ms", 1, 50)], _SLOW
    ),
    "500": Race("500 datasets", 500, [_FIRST, _INCREMENT, _NOTHING], {"bzfs": None, **_SLOW}),
    "behind": Race(
        "20 datasets",
        20,
        [_FIRST._replace(is_timed=False), Leg("50 snapshots behind", 50)],
        {"bzfs": None, **_SLOW},
    ),
    "random": Race("2 GiB", 1, [Leg("incompressible", 1)], **_STREAM),
    "text": Race("2 GiB", 1, [Leg("compressible", 1)], is_compressible=True, **_STREAM),
}


def run(race, rig, meter, chance, options):
    rig.new_source(race.datasets, chance, "off" if race.is_compressible else "lz4")
    cases = [Case(f"{race.title}, {leg.title}", race.rivals) for leg in race.legs]
    write = write_text if race.is_compressible else write_random

    def size_of():
        return race.size or int(10240 * 40 ** chance.random())

    for turn in range(options.rounds):
        entered = [tool for tool in options.tools if not (turn and tool in race.stragglers)]
        rig.new_target()
        for tool in entered:
            tools.prepare(rig, tool)
        taken = 0
        for leg, case in zip(race.legs, cases, strict=True):
            since, taken = taken, taken + leg.snapshots
            for label in range(since + 1, taken + 1):
                rig.snapshot(label, size_of, chance, write)
            for tool in rotated(entered, turn):
                if _sits_out(tool, leg):
                    continue
                command = tools.command(
                    rig, tool, since=since, until=taken, is_compressible=race.is_compressible
                )
                limit = race.stragglers.get(tool)
                has_ended = _run_leg(rig, meter, leg, case, tool, command, limit, since)
                if not has_ended and any(
                    later.is_timed for later in race.legs[cases.index(case) + 1 :]
                ):
                    tools.catch_up(rig, tool)
    return [case for leg, case in zip(race.legs, cases, strict=True) if leg.is_timed]


def _sits_out(tool, leg):
    return (tool == "pipe" and not leg.snapshots) or (tool == "local" and leg.delay)


def _run_leg(rig, meter, leg, case, tool, command, limit, since):
    place = tools.replica(rig, tool)
    wanted = rig.guids(rig.top)
    if leg.snapshots:
        # Or only the first of lpreserver's routes would have to move this mark.
        sh(f"zfs inherit {latest.PROPERTY} $(zfs list -H -t snapshot -o name {rig.top} | tail -1)")
        if since:
            sh(f"zfs set {latest.PROPERTY}=LATEST {rig.top}@{since}")
    due = wanted - rig.guids(place) if limit else wanted
    with rig.delayed(leg.delay) if leg.delay else nullcontext():
        cost, has_ended = meter.measure(command, rig.target, limit)
    present = rig.guids(place)
    if not has_ended:
        progress = f"{len(due & present)} of {len(due)} snapshots sent" if due else "no end"
        case.add_cut_off(tool, cost, progress)
    elif present != wanted:
        raise SystemExit(f"{tool} did not make a complete replica")
    else:
        case.add(tool, cost)
    return has_ended
