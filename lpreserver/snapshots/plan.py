"""Decides which schedules are due and which snapshots have expired. Reads no pool, no clock."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import tzinfo

from lpreserver import retention
from lpreserver.config.model import Config, Schedule, Scope
from lpreserver.replication.stamps import KEPT_DAYS, OWNER
from zfscore import holds
from zfscore.model import Dataset, Tree, Version
from zfscore.names import parent_of, upwards

# On a snapshot that also covers a nested schedule which was not due: the schedules that took it.
TAKEN_BY = "lpreserver:taken-by"
PROPERTIES = [OWNER, KEPT_DAYS, "inconsistent"]


def covered(tree: Tree, scopes: Sequence[Scope]) -> list[Dataset]:
    """Replicas, clients' datasets and first receives that are under way are never part of a job."""
    return [
        dataset
        for dataset in tree.values()
        if any(scope.covers(dataset.name) for scope in scopes)
        and dataset.properties.keys().isdisjoint((OWNER, KEPT_DAYS))
        and dataset.properties.get("inconsistent", "0") == "0"
    ]


def owners(config: Config, datasets: Iterable[Dataset]) -> dict[str, Schedule]:
    """The nearest schedule above each dataset, which decides its retention."""
    schedules = {schedule.dataset: schedule for schedule in config.schedules}
    found = {}
    for dataset in datasets:
        for top in upwards(dataset.name):
            if top in schedules and (config.settings.recursive or top == dataset.name):
                found[dataset.name] = schedules[top]
                break
    return found


def own_snapshots(
    schedule: Schedule, snapshots: Sequence[Version], taken_by: Mapping[str, str]
) -> list[Version]:
    """The scheduled snapshots, less those that only a schedule further up took."""
    return [
        snapshot
        for snapshot in retention.scheduled(snapshots)
        if (takers := taken_by.get(f"{schedule.dataset}@{snapshot.label}")) is None
        or schedule.dataset in takers.split(",")
    ]


def is_due(schedule: Schedule, own: Sequence[Version], now: float, zone: tzinfo | None) -> bool:
    """True until the present period has a snapshot, so a missed run is made up once."""
    start = schedule.frequency.period_start(now, zone) or 0
    return not any(start <= (retention.scheduled_time(s.label) or 0) <= now for s in own)


def still_lacking(
    config: Config,
    due: Collection[str],
    datasets: Sequence[Dataset],
    taken_by: Mapping[str, str],
    now: float,
    zone: tzinfo | None,
) -> list[Dataset]:
    """A job stays due while its top dataset fails. Its retries must not flush the others."""
    schedules = owners(config, datasets)

    def lacks(dataset: Dataset) -> bool:
        schedule = schedules[dataset.name]
        # A schedule further up that is due too wants its tree whole.
        if any(top in due for top in upwards(parent_of(schedule.dataset))):
            return True
        return is_due(schedule, own_snapshots(schedule, dataset.snapshots, taken_by), now, zone)

    return [dataset for dataset in datasets if lacks(dataset)]


def plan_prune(
    config: Config, datasets: Sequence[Dataset], taken_by: Mapping[str, str], now: float
) -> list[Version]:
    schedules, bases = owners(config, datasets), replication_bases(config, datasets)
    doomed = []
    for dataset in datasets:
        if schedule := schedules.get(dataset.name):
            expired = retention.expired(dataset.snapshots, schedule.keep, now)
            if taken_by:
                # Snapshots from further up must not push out the schedule's own.
                own = own_snapshots(schedule, dataset.snapshots, taken_by)
                kept = set(own) - set(retention.expired(own, schedule.keep, now))
                expired = [snapshot for snapshot in expired if snapshot not in kept]
            doomed += [snapshot for snapshot in expired if snapshot.guid not in bases]
    return doomed


def lost_by_stopping(
    config: Config, dataset: str, tree: Tree, taken_by: Mapping[str, str], now: float
) -> list[Version]:
    """What a schedule further up would prune, once the one of `dataset` no longer protects it."""
    rest = config._replace(schedules=tuple(s for s in config.schedules if s.dataset != dataset))
    datasets = covered(tree, [config.scope("snapshot-exclude", s.dataset) for s in rest.schedules])
    anyway = set(plan_prune(config, datasets, taken_by, now))
    return [s for s in plan_prune(rest, datasets, taken_by, now) if s not in anyway]


def oldest_for_space(
    config: Config, datasets: Sequence[Dataset], spared: set[str]
) -> list[Version]:
    """The oldest scheduled snapshot that can go, in every dataset that has it."""
    schedules, bases = owners(config, datasets), replication_bases(config, datasets)
    candidates = [
        snapshot
        for dataset in datasets
        if dataset.name in schedules
        for snapshot in retention.scheduled(dataset.snapshots)[:-1]
        if snapshot.guid not in bases and snapshot.name not in spared
    ]
    oldest = min(candidates, key=lambda snapshot: snapshot.txg, default=None)
    return [snapshot for snapshot in candidates if oldest and snapshot.label == oldest.label]


def last_sent(dataset: Dataset, route_id: str) -> Version | None:
    """The bookmark of the newest snapshot that has reached a route's target."""
    ours = (b for b in reversed(dataset.bookmarks) if holds.is_bookmark_of(b.label, route_id))
    return next(ours, None)


def replication_bases(config: Config, datasets: Sequence[Dataset]) -> set[int]:
    """The bookmark alone would do for sending; the snapshot also allows a way back."""
    bases = set()
    for route in config.routes:
        scope = config.scope("replication-exclude", route.dataset)
        for dataset in datasets:
            if scope.covers(dataset.name) and (bookmark := last_sent(dataset, route.id)):
                bases.add(bookmark.guid)
    return bases
