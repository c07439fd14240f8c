"""Reading the settings file. Any doubt is an error: a misread setting could prune too much."""

import re
import tomllib
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from lpreserver.config import values
from lpreserver.config.model import (
    DEFAULT_SCRUB,
    FILE,
    FORMAT_VERSION,
    Client,
    Config,
    ExcludeList,
    Login,
    Route,
    Schedule,
    Scrub,
    Settings,
)
from lpreserver.timing import (
    BadSchedule,
    Timing,
    parse_calendar,
    parse_frequency,
    parse_replication_time,
)
from zfscore.errors import Problem
from zfscore.names import parent_of, upwards

MAX_BYTES = 1 << 20
# tomllib needs memory by the square of a dotted key's length.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")

Checks = Mapping[str, Callable[[object], Any]]
_SCHEDULE_OPTIONS: Checks = {
    "before": values.hook,
    "after": values.hook,
    "hooktimeout": values.duration,
}
_TRANSFER_OPTIONS: Checks = {
    "window": values.window,
    "timeout": values.duration,
    "overdue": values.age_limit,
}
_ROUTE_OPTIONS: Checks = {
    "transport": values.transport,
    "keep": values.remote_keep,
    "bwlimit": values.rate,
    "retries": values.retries,
    **_TRANSFER_OPTIONS,
    "pools": values.guids,
    "verify": values.calendar,
    "deep": values.switch,
    "drill": values.switch,
    "scratch": values.dataset,
}
_CLIENT_OPTIONS: Checks = {"keep": values.server_keep, **_TRANSFER_OPTIONS}


def load() -> Config:
    return parse(read_text())


def changed_at() -> float:
    return FILE.stat().st_mtime if FILE.exists() else 0


def read_text() -> str:
    if not FILE.exists():
        return ""
    with _located("the file"):
        if FILE.stat().st_size > MAX_BYTES:
            raise Problem("It is larger than 1 MiB.")
        return FILE.read_text(encoding="utf-8-sig")


def parse(text: str) -> Config:
    with _located("the file"):
        if _DEEP_KEY.search(text):
            raise Problem("A key is nested too deeply.")
        known = ["version", "settings", "schedule", "target", "scrub", "client"]
        known += get_args(ExcludeList)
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
    scrubs = _entries(document, "scrub", parse_scrub, lambda s: [s.pool])
    clients = _entries(document, "client", parse_client, lambda c: [c.dataset])
    with _located("[[client]]"):
        check_apart([client.dataset for client in clients])
    return Config(settings, schedules, routes, excludes, scrubs, clients)


def parse_schedule(entry: object) -> Schedule:
    required = ["dataset", "frequency"]
    table = _table(entry, [*required, "keep", *_SCHEDULE_OPTIONS], required)
    dataset, frequency = values.dataset(table["dataset"]), values.text(table["frequency"])
    timing, options = parse_frequency(frequency), _checked(table, _SCHEDULE_OPTIONS)
    if timing.text == "auto":
        return Schedule(dataset, timing, "auto", **options)
    if "keep" not in table:
        raise BadSchedule(f"{timing.text} needs the number of snapshots to keep.")
    return Schedule(dataset, timing, values.keep(table["keep"]), **options)


def parse_route(entry: object) -> Route:
    required = ["dataset", "remote", "name", "time"]
    table = _table(entry, [*required, "id", *Login._fields, *_ROUTE_OPTIONS], required)
    route = Route(
        "",
        values.dataset(table["dataset"]),
        _login(table),
        values.dataset(table["remote"]),
        values.replica_name(table["name"]),
        parse_replication_time(values.text(table["time"])),
        **_checked(table, _ROUTE_OPTIONS),
    )
    if route.login and (route.time.text == "plug" or route.pools):
        raise BadSchedule("plug is for a pool on this machine.", try_next="Use --local.")
    derived = f"{zlib.crc32(f'{route.dataset} {route.destination}'.encode()):08x}"
    return route._replace(id=values.route_id(table.get("id", derived)))


def parse_scrub(entry: object) -> Scrub:
    table = _table(entry, Scrub._fields, ["pool"])
    frequency = values.text(table.get("frequency", DEFAULT_SCRUB))
    return Scrub(values.pool(table["pool"]), parse_calendar(frequency))


def parse_client(entry: object) -> Client:
    required, of_pulls = ["dataset", "account"], [*Login._fields, "source", "time"]
    table = _table(entry, [*required, *of_pulls, *_CLIENT_OPTIONS], required)
    options = _checked(table, _CLIENT_OPTIONS)
    client = Client(values.dataset(table["dataset"]), values.user(table["account"]), **options)
    if not table.keys() & {*of_pulls, "window", "timeout"}:
        return client
    _table(table, table, required=["host", "user", "source", "time"])
    source, time = values.dataset(table["source"]), _pull_time(table["time"])
    return client._replace(login=_login(table), source=source, time=time)


def check_apart(datasets: Collection[str]) -> None:
    taken = set(datasets)
    for dataset in datasets:
        for outer in taken.intersection(upwards(parent_of(dataset))):
            raise Problem(f"{dataset} lies in {outer}, whose client could then read it.")


def _pull_time(value: object) -> Timing:
    timing = parse_replication_time(values.text(value))
    if timing.text in ("sync", "plug"):
        raise BadSchedule(
            f"A pull cannot be timed by {timing.text}.", try_next="Use a time of day."
        )
    return timing


def _login(table: Mapping[str, Any]) -> Login | None:
    if not table.keys() & set(Login._fields):
        return None
    _table(table, table, required=["host", "user"])
    port = values.port(table.get("port", 22))
    return Login(values.host(table["host"]), values.user(table["user"]), port)


def _checked(table: Mapping[str, Any], checks: Checks) -> dict[str, Any]:
    return {key: check(table[key]) for key, check in checks.items() if key in table}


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
