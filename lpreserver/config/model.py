"""The settings, as checked values."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from lpreserver.retention import Keep
from lpreserver.timing import Timing
from zfscore.names import is_within

FOLDER = Path("/etc/lpreserver")
FILE = FOLDER / "config.toml"
FORMAT_VERSION = 1
# How the datasets are called, or begin, in which a restore keeps its work.
SCRATCH = "lpreserver-scratch"
TRANSPORTS = ("auto", "agent", "plain")

# Table names in the file.
ExcludeList = Literal["snapshot-exclude", "replication-exclude"]
RemoteKeep = Keep | Literal["source"]


def short_host_name() -> str:
    """The name that a replica gets by default."""
    return os.uname().nodename.partition(".")[0]


class Settings(NamedTuple):
    recursive: bool = True
    pruneremote: bool = False
    email: tuple[str, ...] = ()
    emailopts: str = "WARN"
    duwarn: int = 70
    duprune: int | None = None


class Scope(NamedTuple):
    """The datasets that a job covers."""

    top: str
    recursive: bool = True
    excluded: tuple[str, ...] = ()

    def covers(self, dataset: str) -> bool:
        inside = is_within(dataset, self.top) if self.recursive else dataset == self.top
        inside = inside and f"/{SCRATCH}" not in dataset
        return inside and not any(is_within(dataset, child) for child in self.excluded)


class Schedule(NamedTuple):
    dataset: str
    frequency: Timing
    keep: Keep


class Login(NamedTuple):
    host: str
    user: str
    port: int = 22

    def __str__(self) -> str:
        return f"{self.user}@{self.host}"


class Route(NamedTuple):
    """One dataset's replication to one target."""

    # Names this route's holds, bookmarks and lock, so that it survives a change of address.
    id: str
    dataset: str
    # None for a pool on this machine.
    login: Login | None
    remote: str
    name: str
    time: Timing
    transport: str = "auto"
    keep: RemoteKeep | None = None
    bwlimit: int | None = None
    retries: int = 5

    @property
    def host(self) -> str:
        return self.login.host if self.login else "local"

    @property
    def machine(self) -> str:
        """The host, as a sentence would name it."""
        return self.login.host if self.login else "this machine"

    @property
    def root(self) -> str:
        """Where `dataset` lands."""
        return f"{self.remote}/{self.name}"

    @property
    def destination(self) -> str:
        return f"{self.host}:{self.root}"

    def fields(self) -> dict[str, object]:
        """The route as the file has it. None stands for a key that is left out."""
        login = self.login._asdict() if self.login else {}
        rest = {key: value for key, value in self._asdict().items() if key != "login"}
        return {"dataset": self.dataset, **login, **rest, "time": self.time.text, "id": self.id}

    def answers_to(self, selector: str) -> bool:
        places = (self.remote, self.root)
        return selector.lower() == self.host.lower() or any(
            selector in (place, f"{self.host}:{place}") for place in places
        )


class Config(NamedTuple):
    settings: Settings = Settings()
    schedules: tuple[Schedule, ...] = ()
    routes: tuple[Route, ...] = ()
    excludes: Mapping[tuple[ExcludeList, str], tuple[str, ...]] = {}

    def scope(self, kind: ExcludeList, dataset: str) -> Scope:
        return Scope(dataset, self.settings.recursive, self.excludes.get((kind, dataset), ()))

    def is_unwanted(self, dataset: str) -> bool:
        """Whether the admin has excluded a dataset from snapshots."""
        lists = (names for (kind, _), names in self.excludes.items() if kind == "snapshot-exclude")
        return any(is_within(dataset, name) for names in lists for name in names)

    def schedule_of(self, dataset: str) -> Schedule | None:
        return next((s for s in self.schedules if s.dataset == dataset), None)

    def keep_on(self, route: Route) -> RemoteKeep | None:
        return route.keep or ("source" if self.settings.pruneremote else None)
