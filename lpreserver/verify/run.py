"""One verification of one target. It changes nothing there."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from lpreserver import lastrun, log
from lpreserver.config.model import Config, Route
from lpreserver.replication import explain, stamps
from lpreserver.replication.observe import observe_remote
from lpreserver.replication.plan import Exceptions, plan_replication
from lpreserver.replication.report import Watcher
from lpreserver.replication.run import route_lock
from lpreserver.replication.sides import Sides, observe_sides, start_reading
from lpreserver.replication.targets.base import LinkLost
from lpreserver.replication.targets.connect import read_from
from lpreserver.replication.targets.link import Link
from lpreserver.replication.vigil import Vigil
from lpreserver.restore import tree
from lpreserver.restore.state import Archive
from lpreserver.verify.drill import Drill, NotCompared
from lpreserver.verify.expected import Tally, tally
from zfscore import lzc
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.locks import AlreadyRunning, locked
from zfscore.terminal import counted, size_text

# In bytes per second.
_SLOWEST_READ = 256 << 10


@dataclass
class Verdict:
    route: Route
    datasets: int = 0
    # The source's snapshots that were found there, and those that no run has sent yet.
    snapshots: int = 0
    unsent: int = 0
    records: int = 0
    read_back: int = 0
    compared_files: int = 0
    compared_bytes: int = 0
    warnings: list[Problem] = field(default_factory=list)
    failures: list[Problem] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        if self.snapshots:
            found = f"{counted(self.snapshots, 'snapshot')} of {counted(self.datasets, 'dataset')}"
            yield f"Found {found} by GUID, and read {counted(self.records, 'restore record')}."
        if self.unsent:
            yield f"Not sent yet: {counted(self.unsent, 'snapshot')}."
        if self.read_back:
            yield f"The target has read every block of {counted(self.read_back, 'snapshot')}."
        if self.compared_files:
            files = counted(self.compared_files, "file")
            yield f"Restored and compared {files} ({size_text(self.compared_bytes)})."
        outcome = "verified, with warnings" if self.warnings else "verified"
        outcome = "FAILED" if self.failures else outcome
        yield f"{self.route.dataset} -> {self.route.destination}: {outcome}"

    def as_dict(self) -> dict[str, Any]:
        return {
            "dataset": self.route.dataset,
            "target": self.route.destination,
            "ok": not self.failures,
            **{key: value for key, value in vars(self).items() if isinstance(value, int)},
            "warnings": [problem.as_dict() for problem in self.warnings],
            "failures": [problem.as_dict() for problem in self.failures],
        }


def verify(config: Config, route: Route, watcher: Watcher, *, is_recorded: bool = True) -> Verdict:
    """As deeply as the route says."""
    verdict, job_id, outcome = Verdict(route), lastrun.id_of("verify", route.id), ""
    with (
        locked(job_id, f"The verification of {route.destination}"),
        Link(lambda: read_from(route)) as link,
        Vigil(job_id, route.timeout, None, link.interrupt, watcher) as vigil,
    ):
        run = lastrun.begin(job_id) if is_recorded else lastrun.load_or_new(job_id)
        try:
            vigil.follow(os.getpid())
            _verify(config, verdict, link, vigil)
        except AlreadyRunning:
            raise
        except Problem as problem:
            verdict.failures.append(vigil.verdict or problem)
            outcome = "interrupted" if isinstance(problem, LinkLost) else ""
        if is_recorded:
            lastrun.end(job_id, run, verdict.failures, outcome)
    for line in [*verdict.lines(), *verdict.failures]:
        (log.error if verdict.failures else log.info)(line)
    return verdict


def _verify(config: Config, verdict: Verdict, link: Link, vigil: Vigil) -> None:
    route = verdict.route
    # Replication waits only for the listings, not for the hours that reading may take.
    with route_lock(route):
        vigil.allow(0)
        sides = observe_sides(route, start_reading(config, route), link)
        keep = None if sides.target.is_append_only else config.keep_on(route)
        tallies = list(tally(sides.source, sides.remote, keep, time.time()))
        _check_snapshots(config, verdict, sides, tallies)
        archive = _check_records(verdict, link)
    if route.deep:
        _read_back(verdict, link, vigil, sides)
    if route.drill and archive:
        vigil.allow(0)
        _drill(verdict, link, vigil, archive, tallies)


def _check_snapshots(
    config: Config, verdict: Verdict, sides: Sides, tallies: Sequence[Tally]
) -> None:
    route = verdict.route
    for dataset, _, present, missing, unsent in tallies:
        verdict.datasets += bool(present)
        verdict.snapshots += len(present)
        verdict.unsent += len(unsent)
        if missing:
            what = f"The replica of {dataset.name} lacks {explain.labels(missing)}."
            remedy = f"For a whole replica beside this one: {explain.command(route, 'init')}"
            verdict.failures.append(Problem(what, "It was sent, and has not expired.", remedy))
    unsaved = [t.dataset.name for t in tallies if not (t.replica and t.replica.snapshots)]
    verdict.warnings += [
        Problem(f"{name} has no backup yet.") for name in unsaved if not config.is_unwanted(name)
    ]
    plan = plan_replication(sides.source, sides.remote, Exceptions())
    verdict.failures += [explain.conflict_problem(route, conflict) for conflict in plan.conflicts]
    verdict.warnings += [Problem(explain.cause(doubt)) for doubt in plan.doubts.values()]
    if not any(replica.snapshots for replica in sides.remote.tree.values()):
        remedy = f"Run: {explain.command(route, 'run')}"
        raise Problem(f"{route.destination} holds no snapshot.", try_next=remedy)


def _check_records(verdict: Verdict, link: Link) -> Archive | None:
    """By the code that a restore would use."""
    route = verdict.route
    try:
        archive = tree.open_archive(link, route.root)
        state, carriers = archive.choose(None, allow_missing=True), archive.backup.recorded
    except LinkLost:
        raise
    except Problem as problem:
        verdict.failures.append(problem)
        return None
    if state.gaps:
        remedy = f"Run: {explain.command(route, 'run')}"
        verdict.failures.append(Problem("A restore would not be whole.", state.notes[0], remedy))
    read, verdict.records = tree.reader(link), int(not carriers)
    points = archive.points()
    if points and carriers and points[-1].version.txg > carriers[-1].version.txg:
        verdict.failures.append(Problem(f"{points[-1].version.name} has no restore record."))
    for carrier in carriers if route.deep else carriers[-1:]:
        verdict.records += 1
        if not read(carrier.version.name):
            verdict.failures.append(Problem(f"The record on {carrier.version.name} is damaged."))
    return archive


def _read_back(verdict: Verdict, link: Link, vigil: Vigil, sides: Sides) -> None:
    route = verdict.route
    for replica in sides.remote.tree.values():
        # Raw needs no key, and checks the same checksums.
        flags = lzc.LARGE_BLOCKS | lzc.COMPRESSED | (lzc.RAW if replica.is_encrypted else 0)
        names = [snapshot.name for snapshot in replica.snapshots]
        vigil.allow(int(replica.properties["used"]) / _SLOWEST_READ + len(names))
        while failures := link.target.read_back(names, flags):
            # Pruning goes on meanwhile, and a snapshot that has gone is no damage.
            now = observe_remote(route, link.target).tree.get(replica.name)
            left = {snapshot.name for snapshot in now.snapshots} if now else set()
            if left.issuperset(names):
                break
            names = [name for name in names if name in left]
        verdict.read_back += len(names) - len(failures)
        verdict.failures += [
            Problem(f"{name} cannot be read.", why, f"On {route.machine}, see: zpool status -v")
            for name, why in failures.items()
        ]


def _drill(
    verdict: Verdict, link: Link, watcher: Watcher, whole: Archive, tallies: Sequence[Tally]
) -> None:
    drill, read = Drill(verdict.route, link, watcher), tree.reader(link)
    for each in tallies:
        if not (each.replica and each.replica.snapshots):
            continue
        # The source has gone on pruning, so what both sides have is looked up again.
        try:
            here = list_tree([each.dataset.name], recursive=False).get(each.dataset.name)
            backup = whole.backup
            if not any(here and s in here.snapshots for s in each.present[-1:]):
                backup = tree.open_archive(link, verdict.route.root).backup
            there = {s.guid for s in backup.tree.get(each.replica.name, each.replica).snapshots}
            shared = [s for s in here.snapshots if s.guid in there] if here else []
            if not shared:
                why = "The source has none of the replica's snapshots any more."
                raise NotCompared(f"{each.dataset.name} was not compared.", why)
            # The backup knows a dataset by the name that it had at the last run.
            name = each.replica.local.get(stamps.SOURCE_NAME, each.dataset.name)
            archive = Archive(backup, read, name, with_children=False)
            drill.run(archive, each.dataset, shared[-1])
        except NotCompared as problem:
            verdict.warnings.append(problem)
        except (LinkLost, AlreadyRunning):
            raise
        except Problem as problem:
            verdict.failures.append(problem)
    verdict.compared_files, verdict.compared_bytes = drill.comparison.files, drill.comparison.bytes
