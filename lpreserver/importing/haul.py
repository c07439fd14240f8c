"""What other tools' files come to, and reading those files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lpreserver.config.model import Route, Schedule, Scrub
from lpreserver.config.read import MAX_BYTES
from zfscore.errors import Problem


@dataclass
class Haul:
    schedules: list[Schedule] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    scrubs: list[Scrub] = field(default_factory=list)
    # By scheduled dataset: the children that get no snapshots.
    excludes: dict[str, list[str]] = field(default_factory=dict)
    # The entries that were not carried over at all, and what was carried over but not exactly.
    losses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """One bad entry does not stop the others."""
        try:
            yield
        except Problem as problem:
            self.losses.append(f"{what[:200]}: {problem.what} {problem.why}".strip())


def read_lines(path: Path) -> list[str]:
    """Without blank lines and comments."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Problem(f"{path} is larger than 1 MiB.")
    try:
        lines = map(str.strip, content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise Problem(f"{path} is not UTF-8.", str(error)) from None
    return [line for line in lines if line and line[0] not in "#;"]
