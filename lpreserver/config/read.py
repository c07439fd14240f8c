"""Reading the settings file. Any doubt is an error: a misread setting could prune too much."""

import tomllib
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from lpreserver.config import values
from lpreserver.config.model import (
    FILE,
    FORMAT_VERSION,
    Config,
    ExcludeList,
    Login,
    Route,
    Schedule,
    Settings,
)
from lpreserver.timing import BadSchedule, parse_frequency, parse_replication_time
from zfscore.errors import Problem

MAX_BYTES = 1 << 20
_ROUTE_OPTIONS: Mapping[str, Callable[[object], Any]] = {
    "transport": values.transport,
    "keep": values.remote_keep,
    "bwlimit": values.rate,
    "retries": values.retries,
}


def load() -> Config:
    return parse(read_text())


def read_text() -> str:
    if not FILE.exists():
        return ""
    with _located("the file"):
        if FILE.stat().st_size > MAX_BYTES:
            raise Problem("It is larger than 1 MiB.")
        return FILE.read_text(encoding="utf-8-sig")


def parse(text: str) -> Config:
    with _located("the file"):
        known = ["version", "settings", "schedule", "target", *get_args(ExcludeList)]
        document = _table(tomllib.loads(text), known)
        if values.text(document.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise Problem(f"It has format version {document['version']!r:.20}, which is unknown.")

    with _located("[settings]"):
        given = _table(document.get("settings", {}), values.SETTINGS)
        settings = Settings(**{key: values.SETTINGS[key](value) for key, value in given.items()})

    excludes = {}
    for kind in get_args(ExcludeList):
        with _located(f"[{kind}]"):
            for key, children in _expect(document.get(kind, {}), dict, "a table").items():
                top, listed = values.dataset(key), _expect(children, list, "a list")
                excludes[kind, top] = tuple(values.child(top, child) for child in listed)

    schedules = _entries(document, "schedule", parse_schedule, lambda s: [s.dataset])
    routes = _entries(document, "target", parse_route, lambda r: [r.id, r.destination])
    return Config(settings, schedules, routes, excludes)


def parse_schedule(entry: object) -> Schedule:
    table = _table(entry, ["dataset", "frequency", "keep"], required=["dataset", "frequency"])
    dataset, frequency = values.dataset(table["dataset"]), values.text(table["frequency"])
    timing = parse_frequency(frequency)
    if timing.text == "auto":
        return Schedule(dataset, timing, "auto")
    if "keep" not in table:
        raise BadSchedule(f"{timing.text} needs the number of snapshots to keep.")
    return Schedule(dataset, timing, values.count(table["keep"]))


def parse_route(entry: object) -> Route:
    required = ["dataset", "remote", "name", "time"]
    table = _table(entry, [*required, "id", "host", "user", "port", *_ROUTE_OPTIONS], required)
    login = None
    if table.keys() & {"host", "user", "port"}:
        _table(table, table, required=["host", "user"])
        port = values.port(table.get("port", 22))
        login = Login(values.host(table["host"]), values.user(table["user"]), port)
    route = Route(
        "",
        values.dataset(table["dataset"]),
        login,
        values.dataset(table["remote"]),
        values.replica_name(table["name"]),
        parse_replication_time(values.text(table["time"])),
        **{key: check(table[key]) for key, check in _ROUTE_OPTIONS.items() if key in table},
    )
    derived = f"{zlib.crc32(f'{route.dataset} {route.destination}'.encode()):08x}"
    return route._replace(id=values.route_id(table.get("id", derived)))


def _entries(
    document: Mapping[str, Any],
    kind: str,
    parse_entry: Callable[[object], Any],
    unique: Callable[[Any], list[str]],
) -> tuple[Any, ...]:
    with _located(f"[[{kind}]]"):
        tables = _expect(document.get(kind, []), list, f"written as [[{kind}]]")
    entries, seen = [], set[str]()
    for number, table in enumerate(tables, 1):
        with _located(f"[[{kind}]] number {number}"):
            entries.append(parse_entry(table))
            if repeated := seen.intersection(unique(entries[-1])):
                raise Problem(f"An earlier entry has {min(repeated)} too.")
            seen.update(unique(entries[-1]))
    return tuple(entries)


def plain_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _table(value: object, known: Collection[str], required: Collection[str] = ()) -> dict[str, Any]:
    table = {}
    for key, content in _expect(value, dict, "a table").items():
        if plain_key(key) not in known:
            raise Problem(f"{key!r:.80} is unknown.", f"The keys are: {', '.join(known)}.")
        if plain_key(key) in table:
            raise Problem(f"{key!r} is given twice.")
        table[plain_key(key)] = content
    for key in required:
        if key not in table:
            raise Problem(f"{key!r} is missing.")
    return table


def _expect(value: object, kind: type, description: str) -> Any:
    if not isinstance(value, kind):
        raise Problem(f"{value!r:.80} should be {description}.")
    return value


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except (Problem, ValueError, RecursionError) as error:
        where = "" if place == "the file" else f" in {place}"
        raise Problem(f"{FILE} has a mistake{where}.", str(error), "Correct it by hand.") from None
