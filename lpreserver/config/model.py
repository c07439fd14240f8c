"""The settings, as checked values."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from lpreserver.retention import Keep, Tiers
from lpreserver.timing import DAY, Timing, Window
from zfscore.names import is_within
from zfscore.units import duration_text

FOLDER = Path("/etc/lpreserver")
FILE = FOLDER / "config.toml"
FORMAT_VERSION = 1
# How the datasets are called, or begin, in which a restore keeps its work.
SCRATCH = "lpreserver-scratch"
TRANSPORTS = ("auto", "agent", "plain")
DEFAULT_SCRUB = "weekly@7@00"
_DURATIONS = ("hooktimeout", "timeout", "overdue")

# Table names in the file.
ExcludeList = Literal["snapshot-exclude", "replication-exclude"]
RemoteKeep = Keep | Literal["source"]


def short_host_name() -> str:
    """The name that a replica gets by default."""
    return os.uname().nodename.partition(".")[0]


def as_written(entry: NamedTuple) -> dict[str, object]:
    """An entry as the file has it. None stands for a key that is left out."""

    def written(key: str, value: object) -> object:
        if key in _DURATIONS and isinstance(value, int):
            text = duration_text(value) if value else "off"
            return None if value == entry._field_defaults[key] else text
        if isinstance(value, Timing):
            return value.text
        if isinstance(value, Tiers | Window):
            return str(value)
        if isinstance(value, tuple):
            return list(value) or None
        return None if value is False or value == "" else value

    fields = entry._asdict()
    login = fields.pop("login", None)
    rest = {key: written(key, value) for key, value in fields.items()}
    return dict(list(rest.items())[:1]) | (login._asdict() if login else {}) | rest


class Settings(NamedTuple):
    recursive: bool = True
    pruneremote: bool = False
    email: tuple[str, ...] = ()
    emailopts: str = "WARN"
    duwarn: int = 70
    duprune: int | None = None
    mailfrom: str = ""
    smtp: str = ""
    # These two name files, which keeps their secrets out of one that everybody can read.
    smtppassword: str = ""
    notify: str = ""
    metrics: str = "127.0.0.1:9956"
    textfile: str = ""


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
    before: str = ""
    after: str = ""
    hooktimeout: int = 60

    def fields(self) -> dict[str, object]:
        return as_written(self) | ({"keep": None} if self.keep == "auto" else {})


class Scrub(NamedTuple):
    pool: str
    frequency: Timing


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
    window: Window | None = None
    # The seconds for which a target may be silent.
    timeout: int = 1800
    # The age at which the last good run is too old. None follows from `time`, and 0 is never.
    overdue: int | None = None
    # For the time `plug`: the GUIDs of the pools that may be imported.
    pools: tuple[str, ...] = ()
    verify: Timing | None = None
    deep: bool = False
    drill: bool = False
    scratch: str = ""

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
        fields = as_written(self)
        del fields["id"]
        return {"dataset": self.dataset} | fields | {"id": self.id}

    def answers_to(self, selector: str) -> bool:
        places = (self.remote, self.root)
        return selector.lower() == self.host.lower() or any(
            selector in (place, f"{self.host}:{place}") for place in places
        )


class Client(NamedTuple):
    """A machine whose backups this server keeps, append-only, in `dataset`."""

    dataset: str
    # The local account that receives them.
    account: str
    keep: Tiers | None = None
    overdue: int = 3 * DAY
    # The rest is for a client that this server pulls from.
    login: Login | None = None
    source: str = ""
    time: Timing | None = None
    window: Window | None = None
    timeout: int = 1800


class Config(NamedTuple):
    settings: Settings = Settings()
    schedules: tuple[Schedule, ...] = ()
    routes: tuple[Route, ...] = ()
    excludes: Mapping[tuple[ExcludeList, str], tuple[str, ...]] = {}
    scrubs: tuple[Scrub, ...] = ()
    clients: tuple[Client, ...] = ()

    def scope(self, kind: ExcludeList, dataset: str) -> Scope:
        return Scope(dataset, self.settings.recursive, self.excludes.get((kind, dataset), ()))

    def is_unwanted(self, dataset: str) -> bool:
        """Whether the admin has excluded a dataset from snapshots."""
        lists = (names for (kind, _), names in self.excludes.items() if kind == "snapshot-exclude")
        return any(is_within(dataset, name) for names in lists for name in names)

    def schedule_of(self, dataset: str) -> Schedule | None:
        return next((s for s in self.schedules if s.dataset == dataset), None)

    def client_in(self, dataset: str) -> Client | None:
        return next((client for client in self.clients if client.dataset == dataset), None)

    def keep_on(self, route: Route) -> RemoteKeep | None:
        return route.keep or ("source" if self.settings.pruneremote else None)
