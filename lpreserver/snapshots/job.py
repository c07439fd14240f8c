"""The scheduled job: snapshot, then prune."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from lpreserver import lastrun, log, retention
from lpreserver.config.model import Config
from lpreserver.snapshots import hooks, plan, take
from lpreserver.snapshots.protection import protected
from zfscore import lzc, pools
from zfscore.errors import Problem, why_kept
from zfscore.listing import list_tree, snapshot_values
from zfscore.locks import locked
from zfscore.model import Dataset, Version
from zfscore.names import is_within, pool_of


@dataclass
class JobReport:
    tops: list[str]
    dry_run: bool
    label: str = ""
    # The datasets that got the snapshot.
    datasets: list[str] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    # The expired snapshots that had to stay, and why.
    kept: dict[str, str] = field(default_factory=dict)
    failed: dict[str, Problem] = field(default_factory=dict)
    failed_hooks: dict[str, Problem] = field(default_factory=dict)

    @property
    def failures(self) -> list[Problem]:
        return [*self.failed.values(), *self.failed_hooks.values()]


def run_job(
    config: Config, tops: Sequence[str], *, only_if_due: bool = False, dry_run: bool = False
) -> JobReport:
    """Serves schedules of one pool, or any one dataset, with a single snapshot call."""
    report = JobReport([], dry_run)
    with ExitStack() as locks:
        if not dry_run:
            for top in sorted(tops):
                locks.enter_context(locked(f"job-{top}", f"The snapshot job of {top}"))
            # Nested schedules that run apart could otherwise choose the same name.
            locks.enter_context(locked(f"pool-{pool_of(tops[0])}"))
        nested = [s.dataset for s in config.schedules if _is_nested(config, s.dataset, tops)]
        taken_by = snapshot_values(nested, plan.TAKEN_BY) if nested else {}
        report.tops = _due(config, tops, taken_by) if only_if_due else list(tops)
        if report.tops:
            _snapshot_and_prune(config, report, taken_by, only_if_due)
    if not dry_run:
        _log(report)
        _remember(report)
    return report


def lost_by_stopping(config: Config, dataset: str) -> list[Version]:
    if not _is_nested(config, dataset, [dataset]):
        return []
    tree, taken_by = (
        list_tree([dataset], plan.PROPERTIES),
        snapshot_values([dataset], plan.TAKEN_BY),
    )
    return plan.lost_by_stopping(config, dataset, tree, taken_by, time.time())


def _is_nested(config: Config, dataset: str, tops: Sequence[str]) -> bool:
    above = {*tops, *(schedule.dataset for schedule in config.schedules)} - {dataset}
    return pool_of(dataset) == pool_of(tops[0]) and any(is_within(dataset, top) for top in above)


def _due(config: Config, tops: Sequence[str], taken_by: Mapping[str, str]) -> list[str]:
    tree, due = list_tree(tops, recursive=False), []
    for schedule in config.schedules:
        if schedule.dataset in tops:
            snapshots = tree[schedule.dataset].snapshots if schedule.dataset in tree else ()
            own = plan.own_snapshots(schedule, snapshots, taken_by)
            if plan.is_due(schedule, own, time.time(), None):
                due.append(schedule.dataset)
    return due


def _snapshot_and_prune(
    config: Config, report: JobReport, taken_by: dict[str, str], only_if_due: bool
) -> None:
    pool = pool_of(report.tops[0])
    outermost = [t for t in report.tops if not any(t.startswith(f"{o}/") for o in report.tops)]
    tree, scopes = list_tree(outermost, plan.PROPERTIES), []
    for top in report.tops:
        try:
            take.check_top(tree, top)
            scopes.append(config.scope("snapshot-exclude", top))
        except Problem as problem:
            report.failed[top] = problem
    datasets = plan.covered(tree, scopes)
    if only_if_due:
        datasets = plan.still_lacking(config, report.tops, datasets, taken_by, time.time(), None)
    if not datasets:
        return

    visited = {schedule.dataset for schedule in plan.owners(config, datasets).values()}
    visited = {top for top in visited - set(report.tops) if top in tree}
    mark = {plan.TAKEN_BY: ",".join(report.tops)} if visited else {}
    hooked = () if report.dry_run else {dataset.name for dataset in datasets}
    with hooks.around(config, hooked) as report.failed_hooks:
        report.label = _fresh_label(datasets)
        failed = {} if report.dry_run else take.take(datasets, report.label, mark)
    taken_by |= {f"{top}@{report.label}": mark[plan.TAKEN_BY] for top in visited}
    report.failed |= failed
    report.datasets = [dataset.name for dataset in datasets if dataset.name not in failed]

    datasets = [d if d.name in failed else _with_snapshot(d, report.label) for d in datasets]
    expired = plan.plan_prune(config, datasets, taken_by, time.time())
    below = (s.dataset for s in config.schedules if any(is_within(s.dataset, t) for t in outermost))
    if any(name not in tree for name in below):
        # A nested schedule has lost its dataset. Any with snapshots of its own may be it, renamed.
        shared = {s.label for d in datasets if d.name in report.tops for s in d.snapshots}
        own = (s for d in datasets for s in retention.scheduled(d.snapshots))
        renamed = {snapshot.dataset for snapshot in own if snapshot.label not in shared}
        expired = [snapshot for snapshot in expired if snapshot.dataset not in renamed]
    _destroy(expired, report)
    # Pruning frees space only gradually, so give up no more if it has just freed some.
    limit = config.settings.duprune
    if limit and not report.pruned and pools.capacities().get(pool, 0) > limit:
        spared = protected([s for d in datasets for s in d.snapshots if s.label != report.label])
        _destroy(plan.oldest_for_space(config, datasets, set(spared)), report)


def _fresh_label(datasets: Sequence[Dataset]) -> str:
    used = {snapshot.label for dataset in datasets for snapshot in dataset.snapshots}
    while (label := retention.stamped("auto", time.time())) in used:
        time.sleep(1 - time.time() % 1)
    return label


def _with_snapshot(dataset: Dataset, label: str) -> Dataset:
    txg = dataset.snapshots[-1].txg + 1 if dataset.snapshots else 0
    return dataset._replace(snapshots=(*dataset.snapshots, Version(dataset.name, label, 0, txg)))


def _destroy(expired: Sequence[Version], report: JobReport) -> None:
    if report.dry_run:
        kept = protected(expired)
    else:
        refused = lzc.destroy_snapshots(snapshot.name for snapshot in expired)
        kept = {name: why_kept(code) for name, code in refused.items()}
    report.kept |= kept
    report.pruned += [snapshot.name for snapshot in expired if snapshot.name not in kept]


def _remember(report: JobReport) -> None:
    failed = [*report.failed.items(), *report.failed_hooks.items()]
    for top in report.tops:
        failures = [problem for name, problem in failed if is_within(name, top)]
        lastrun.note(lastrun.id_of("snapshots", top), failures)


def _log(report: JobReport) -> None:
    if report.datasets:
        log.info(
            f"snapshot {report.label} of {', '.join(report.tops)}: {len(report.datasets)} "
            f"datasets, {len(report.pruned)} snapshots pruned"
        )
    for name, why in report.kept.items():
        log.info(f"{name} has expired but stays: {why}")
    for failure in report.failures:
        log.error(failure)
