"""What a job did, in words for a terminal or a mail."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lpreserver.replication.report import Report
from zfscore.terminal import counted, size_text

if TYPE_CHECKING:
    from lpreserver.snapshots.job import JobReport


def snapshot_lines(report: "JobReport") -> Iterator[str]:
    if report.datasets:
        verb = "Would take" if report.dry_run else "Took"
        datasets = counted(len(report.datasets), "dataset")
        yield f"{verb} {', '.join(report.tops)}@{report.label} ({datasets})."
    yield from _pruned(report.pruned, report.dry_run, "")
    for name, why in report.kept.items():
        yield f"{name} has expired but stays: {why}."


def _pruned(names: Sequence[str], dry_run: bool, where: str) -> Iterator[str]:
    if dry_run:
        for name in names:
            yield f"Would prune {name}{where}"
    elif names:
        yield f"Pruned {counted(len(names), 'snapshot')}{where}."


def replication_lines(report: Report) -> Iterator[str]:
    def say(done: str, planned: str, rest: str) -> str:
        return f"{f'Would {planned}' if report.dry_run else done} {rest}"

    for name in report.discarded_partial:
        yield say("Discarded", "discard", f"the partial receive of {name}, which cannot be resumed")
    for name in report.placeholders:
        yield say("Created", "create", f"the placeholder {name}")
    for sent in report.sent.values():
        labels = ", ".join(sent.snapshots)
        if len(sent.snapshots) > 1 and not report.dry_run:
            labels = f"{sent.snapshots[-1]} and {len(sent.snapshots) - 1} before it"
        resumed = f", resumed after {size_text(sent.resumed_at)}" if sent.resumed_at else ""
        usual = report.route.root + sent.dataset.removeprefix(report.route.dataset)
        place = "" if sent.replica == usual else f" to {sent.replica}"
        yield say(
            "Sent", "send", f"{sent.dataset}@{labels}{place} ({size_text(sent.bytes)}{resumed})"
        )
    yield from _pruned(report.pruned, report.dry_run, " on the target")
    for name in report.promoted:
        yield say("Promoted", "promote", name)
    for old, new in report.renamed:
        yield say("Renamed", "rename", f"{old} to {new}")
    for name in report.without_snapshots:
        yield f"Not replicated, as it has no snapshot yet: {name}"

    route, datasets = report.route, counted(report.datasets, "dataset")
    if report.failures:
        outcome = "already running" if report.skipped else "FAILED"
    elif report.paused:
        outcome = f"paused until the window {route.window} opens"
    elif not report.datasets:
        outcome = "nothing to replicate"
    else:
        outcome = "dry run" if report.dry_run else "up to date"
        outcome += f" ({datasets}, {report.transport} transport)"
    yield f"{route.dataset} -> {route.destination}: {outcome}"
