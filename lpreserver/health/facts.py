"""All that health is judged by. It is read on this machine, and asks no target."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from lpreserver import lastrun, progress
from lpreserver.config.model import Config
from lpreserver.config.read import changed_at
from lpreserver.health import outbox
from lpreserver.lastrun import LastRun
from lpreserver.progress import Progress
from zfscore import libzfs
from zfscore.condition import Condition, pool_states, read_conditions
from zfscore.errors import Problem, ZfsError
from zfscore.listing import list_tree
from zfscore.model import Tree
from zfscore.names import pool_of
from zfscore.threads import Background

# The records of the scheduler's own troubles.
OWN_TROUBLES = SETTINGS, METRICS, TEXTFILE, HEALTH = "settings", "metrics", "textfile", "health"
_PATIENCE = 120


class Facts(NamedTuple):
    now: float
    configured_at: float
    # The datasets that jobs name, without their children.
    tree: Tree
    pools: Mapping[str, Condition]
    # By job id.
    runs: Mapping[str, LastRun]
    running: Mapping[str, Progress]
    undelivered: list[outbox.Message]
    # Why ZFS could not be asked. `tree` is then empty.
    blindness: str = ""
    # When each dataset's newest snapshot, of any name, was taken.
    snapshotted: Mapping[str, int] = {}


_Answer = tuple[Tree, dict[str, int], dict[str, Condition]]
# The last question to ZFS. While it hangs, a further one would only hang beside it.
_asked: list[Background[_Answer]] = []


def _ask(names: list[str]) -> Background[_Answer]:
    def answer() -> _Answer:
        reading = Background(read_conditions)
        tree, taken = list_tree(names, recursive=False), {}
        for snapshot in (s for dataset in tree.values() for s in dataset.snapshots[-1:]):
            with suppress(ZfsError):
                found = libzfs.get_properties(snapshot.name, ["creation"])
                taken[snapshot.dataset] = int(found["creation"])
        return tree, taken, reading.result()

    if not _asked or _asked[0].wait(0):
        _asked[:] = [Background(answer)]
    return _asked[0]


def observe(config: Config) -> Facts:
    states = pool_states()
    names = {job.dataset for job in config.schedules} | {route.dataset for route in config.routes}
    readable = sorted(name for name in names if states.get(pool_of(name)) != "SUSPENDED")
    question = _ask(readable)

    transfers = [route.id for route in config.routes]
    transfers += [lastrun.id_of("pull", client.dataset) for client in config.clients]
    ids = [
        *(*OWN_TROUBLES, *transfers),
        *(lastrun.id_of("snapshots", schedule.dataset) for schedule in config.schedules),
        *(lastrun.id_of("verify", route.id) for route in config.routes),
        *(lastrun.id_of("scrub", pool) for pool in states),
        *(lastrun.id_of("client", client.dataset) for client in config.clients),
    ]
    running = {job_id: now for job_id in transfers if (now := progress.of(job_id))}
    runs = {job_id: run for job_id in ids if (run := lastrun.load(job_id))}
    pools = {pool: Condition(state) for pool, state in states.items()}
    facts = Facts(time.time(), changed_at(), {}, pools, runs, running, outbox.undelivered())
    try:
        if not question.wait(_PATIENCE):
            raise Problem(f"It has not answered for {_PATIENCE} s.")
        tree, snapshotted, conditions = question.result()
        return facts._replace(tree=tree, snapshotted=snapshotted, pools=conditions)
    except Problem as problem:
        return facts._replace(blindness=str(problem))
