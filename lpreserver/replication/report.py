"""What one run of one route did, or with a dry run would do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lpreserver.config.model import Route
from zfscore.errors import Problem


@dataclass
class Sent:
    dataset: str
    replica: str
    snapshots: list[str] = field(default_factory=list)
    bytes: int = 0
    # What the target already had of an interrupted stream.
    resumed_at: int = 0


@dataclass
class Report:
    route: Route
    dry_run: bool = False
    transport: str | None = None
    datasets: int = 0
    sent: dict[str, Sent] = field(default_factory=dict)
    discarded_partial: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    promoted: list[str] = field(default_factory=list)
    renamed: list[tuple[str, str]] = field(default_factory=list)
    # The selected datasets that have no snapshot yet, and so no backup.
    without_snapshots: list[str] = field(default_factory=list)
    # The top dataset's newest snapshot on the target, if nothing failed.
    complete: str | None = None
    warnings: list[Problem] = field(default_factory=list)
    failures: list[Problem] = field(default_factory=list)
    # Whether the failure is one that a later try may get past.
    interrupted: bool = False
    # Whether another process was already at it.
    skipped: bool = False
    # Whether the window closed first.
    paused: bool = False
    # How full the target is, in percent.
    full: int | None = None

    def as_dict(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key != "route"}
        return {
            "dataset": self.route.dataset,
            "target": self.route.destination,
            "ok": not self.failures,
            **fields,
            "sent": [vars(sent) for sent in self.sent.values()],
            "warnings": [problem.as_dict() for problem in self.warnings],
            "failures": [problem.as_dict() for problem in self.failures],
        }


class Watcher:
    """Follows a run as it goes. This one ignores it."""

    def started(self, estimate: Callable[[], int]) -> None:
        pass

    def moved(self, size: int) -> None:
        pass

    def finished(self) -> None:
        pass

    def retrying(self, problem: Problem, seconds: float) -> None:
        pass
