"""Changing the settings file, keeping the admin's comments and layout."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import tomlkit

from lpreserver import cron
from lpreserver.config import read, values
from lpreserver.config.model import (
    FILE,
    FORMAT_VERSION,
    Client,
    Config,
    ExcludeList,
    Login,
    Route,
    Schedule,
    Scrub,
    as_written,
    short_host_name,
)
from zfscore.files import replace_file
from zfscore.locks import locked


class Editor:
    def __init__(self, text: str) -> None:
        # The settings as they were before any change.
        self.config = read.parse(text)
        self.document = tomlkit.parse(text or f"version = {FORMAT_VERSION}\n\n")

    def set(self, key: str, value: object) -> None:
        stored = list(value) if isinstance(value, tuple) else value
        _update(self._section("settings", tomlkit.table()), {key: stored})

    def put_schedule(self, schedule: Schedule) -> None:
        scheduled = [s.dataset for s in self.config.schedules]
        self._put("schedule", scheduled, schedule.dataset, schedule.fields())

    def remove_schedule(self, dataset: str) -> None:
        self._remove("schedule", [s.dataset for s in self.config.schedules], dataset)

    def put_route(self, route: Route) -> None:
        self._put("target", [r.id for r in self.config.routes], route.id, route.fields())

    def remove_route(self, route: Route) -> None:
        self._remove("target", [r.id for r in self.config.routes], route.id)

    def put_scrub(self, scrub: Scrub) -> None:
        self._put("scrub", [s.pool for s in self.config.scrubs], scrub.pool, as_written(scrub))

    def remove_scrub(self, pool: str) -> None:
        self._remove("scrub", [s.pool for s in self.config.scrubs], pool)

    def put_client(self, client: Client) -> None:
        # A client that is no longer pulled loses these.
        fields = as_written(client) | ({} if client.login else dict.fromkeys(Login._fields))
        self._put("client", [c.dataset for c in self.config.clients], client.dataset, fields)

    def remove_client(self, dataset: str) -> None:
        self._remove("client", [c.dataset for c in self.config.clients], dataset)

    def remove_routes(self) -> None:
        self.document.pop(_spelling(self.document, "target"), None)

    def rename_datasets(self, renamed: Callable[[str], str]) -> None:
        for number, schedule in enumerate(self.config.schedules):
            _update(self._section("schedule", None)[number], {"dataset": renamed(schedule.dataset)})
        for number, route in enumerate(self.config.routes):
            # An id that is not written down follows from the name.
            _update(
                self._section("target", None)[number],
                {"dataset": renamed(route.dataset), "id": route.id},
            )
        for number, scrub in enumerate(self.config.scrubs):
            _update(self._section("scrub", None)[number], {"pool": renamed(scrub.pool)})
        for number, client in enumerate(self.config.clients):
            _update(self._section("client", None)[number], {"dataset": renamed(client.dataset)})
        for (kind, top), children in self.config.excludes.items():
            if renamed(top) != top:
                self.set_excludes(kind, top, [])
                self.set_excludes(kind, renamed(top), [*map(renamed, children)])

    def set_excludes(self, kind: ExcludeList, dataset: str, children: Sequence[str]) -> None:
        table = self._section(kind, tomlkit.table())
        key = next((key for key in table if values.dataset(key) == dataset), dataset)
        if children:
            table[key] = list(children)
        else:
            table.pop(key, None)

    def _section(self, name: str, empty: Any) -> Any:
        key = _spelling(self.document, name)
        if key not in self.document:
            self.document[key] = empty
        return self.document[key]

    def _put(self, kind: str, keys: list[str], key: str, fields: Mapping[str, object]) -> None:
        entries = self._section(kind, tomlkit.aot())
        if key in keys:
            _update(entries[keys.index(key)], fields)
        else:
            entry = tomlkit.table()
            _update(entry, fields)
            entries.append(entry.add(tomlkit.nl()))

    def _remove(self, kind: str, keys: list[str], key: str) -> None:
        if key in keys:
            del self._section(kind, None)[keys.index(key)]


def overlaid(*layers: Mapping[str, object]) -> dict[str, object]:
    """Later layers win, where they have a value."""
    return {key: value for layer in layers for key, value in layer.items() if value is not None}


def route_from(config: Config, given: Mapping[str, object]) -> Route:
    """A new route, or an existing one to the same place with the `given` fields changed."""
    route = read.parse_route({"name": short_host_name(), **given})
    for old in config.routes:
        same = (old.dataset, old.host, old.remote) == (route.dataset, route.host, route.remote)
        # Behind one address, another port may be another machine.
        same = same and old.fields().get("port") == route.fields().get("port")
        if same and given.get("name", old.name) == old.name:
            return read.parse_route(overlaid(old.fields(), given))
    return route._replace(id=os.urandom(4).hex())


@contextmanager
def editing() -> Iterator[Editor]:
    """Saves the changes and the cron file that follows from them, unless the block fails."""
    with locked("config"):
        editor = Editor(read.read_text())
        yield editor
        text = tomlkit.dumps(editor.document)
        config = read.parse(text)
        replace_file(FILE, text)
        cron.install(config)


def _spelling(table: Mapping[str, Any], key: str) -> str:
    return next((written for written in table if read.plain_key(written) == key), key)


def _update(table: Any, fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        if value is None:
            table.pop(_spelling(table, name), None)
        else:
            table[_spelling(table, name)] = value
