"""Checks of single values. The command line and the settings file share them."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lpreserver.config.model import TRANSPORTS, RemoteKeep
from lpreserver.retention import Keep, Tiers
from lpreserver.timing import DAY, BadSchedule, Timing, Window, parse_calendar, parse_window
from zfscore import names
from zfscore.errors import Problem
from zfscore.units import parse_duration, parse_rate, parse_size

MAX_KEEP = 1_000_000
_DAYS_KEPT_WHOLE = 7
_ENDPOINT = r"(?P<host>[\w.-]{1,253}|\[[0-9a-fA-F:]{2,45}\])(?::(?P<port>[0-9]{1,5}))?"
_SWITCH = dict.fromkeys(["on", "yes", "true"], True) | dict.fromkeys(["off", "no", "false"], False)


class Endpoint(NamedTuple):
    user: str
    host: str
    port: int


def is_off(value: object) -> bool:
    return text(value).lower() in ("", "off", "false")


def text(value: object) -> str:
    if isinstance(value, list | dict):
        raise Problem(f"{value!r:.80} should be a single value.")
    return str(value).strip()


def matching(value: object, pattern: str, kind: str) -> str:
    if not re.fullmatch(pattern, text(value), re.ASCII):
        raise Problem(f"{value!r:.80} is not {kind}.")
    return text(value)


def number(value: object, low: int, high: int, kind: str) -> int:
    word = text(value)
    if not (re.fullmatch("[0-9]{1,9}", word) and low <= int(word) <= high):
        raise Problem(f"{value!r:.80} is not {kind}.", try_next=f"Use {low} to {high}.")
    return int(word)


def choice(value: object, choices: Mapping[str, Any], offered: str) -> Any:
    if text(value).lower() not in choices:
        raise Problem(f"{value!r:.80} is not a valid choice.", try_next=f"Use {offered}.")
    return choices[text(value).lower()]


def dataset(value: object) -> str:
    return names.check_dataset(text(value).rstrip("/"))


def child(top: str, value: object) -> str:
    """A dataset below `top`, given in full or relative to it."""
    name = text(value).rstrip("/")
    if name == top:
        raise Problem(f"{top} cannot be excluded from itself.")
    return names.check_dataset(name if names.is_within(name, top) else f"{top}/{name}")


def host(value: object) -> str:
    return matching(value, r"[\w:][\w.:%-]{0,252}", "a host name or address")


def user(value: object) -> str:
    return matching(value, r"\w[\w.@-]{0,63}", "a user name")


def port(value: object) -> int:
    return number(value, 1, 65535, "a port")


def replica_name(value: object) -> str:
    return matching(value, r"\w[\w. -]{0,99}", "a replica name (letters, digits and - _ .)")


def route_id(value: object) -> str:
    return matching(value, "[0-9a-f]{8}", "an id of 8 hexadecimal digits")


def transport(value: object) -> str:
    return str(choice(value, {name: name for name in TRANSPORTS}, "auto, agent or plain"))


def retries(value: object) -> int:
    return number(value, 0, 100, "a number of retries")


def count(value: object) -> int:
    try:
        return number(value, 1, MAX_KEEP, "a number of snapshots to keep")
    except Problem as problem:
        raise BadSchedule(*problem.args) from None


def keep(value: object) -> Keep:
    return tiers(value) if "=" in text(value) else count(value)


def tiers(value: object) -> Tiers:
    pairs = [part.partition("=") for part in text(value).lower().split(",", len(Tiers._fields))]
    counts = {tier.strip(): count(number) for tier, _, number in pairs if number.strip() != "0"}
    named = {tier.strip() for tier, _, _ in pairs}
    if not counts or len(named) < len(pairs) or not named <= set(Tiers._fields):
        raise BadSchedule(
            f"{value!r:.80} is not a retention.",
            try_next="Write it as hourly=48,daily=30,monthly=12. "
            f"Name each of these at most once: {', '.join(Tiers._fields)}.",
        )
    return Tiers(**counts)


def remote_keep(value: object) -> RemoteKeep | None:
    words: dict[str, RemoteKeep | None] = {"auto": "auto", "source": "source", "all": None}
    return words[word] if (word := text(value).lower()) in words else keep(value)


def server_keep(value: object) -> Tiers | None:
    """Some days are always kept whole, or a flood could thin out what arrived just before it."""
    if text(value).lower() == "all":
        return None
    if "=" not in text(value):
        raise BadSchedule(
            f"{value!r:.80} is not a server's retention.",
            "A client could fill a plain count with worthless snapshots.",
            "Write it as all=7,daily=30,monthly=12.",
        )
    given = tiers(value)
    return given._replace(all=given.all or _DAYS_KEPT_WHOLE)


def duration(value: object) -> int:
    seconds = parse_duration(text(value)) or parse_duration(f"{text(value)}s")
    if not seconds or seconds > 3650 * DAY:
        raise Problem(f"{value!r:.80} is not a duration.", try_next="Write it as 90s, 30min or 2d.")
    return seconds


def age_limit(value: object) -> int:
    """0 for none."""
    return 0 if is_off(value) else duration(value)


def window(value: object) -> Window | None:
    return None if is_off(value) else parse_window(text(value))


def calendar(value: object) -> Timing | None:
    return None if is_off(value) else parse_calendar(text(value))


def pool(value: object) -> str:
    if "/" in (name := dataset(value)):
        raise Problem(f"{name} is not a pool.", try_next=f"Use {names.pool_of(name)}.")
    return name


def guids(value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list) else [value]
    return tuple(matching(item, "[0-9]{1,20}", "a pool's GUID") for item in given)


def hook(value: object) -> str:
    return "" if is_off(value) else matching(value, r"[^\0]{1,4096}", "a command")


def path(value: object) -> str:
    return "" if is_off(value) else matching(value, r"/[^\0\n]{1,1000}", "a full path")


def quota(value: object) -> int:
    """Bytes; 0 for none."""
    if is_off(value) or text(value).lower() == "none":
        return 0
    if (size := parse_size(text(value)) or 0) < 1 << 20:
        raise Problem(f"{value!r:.80} is not a quota.", try_next="Write it as 500G, or none.")
    return size


def endpoint(value: str, default_port: int) -> Endpoint:
    """From `[USER@]HOST[:PORT]`."""
    name, _, place = value.rpartition("@")
    if not (form := re.fullmatch(_ENDPOINT, place, re.ASCII)):
        raise Problem(f"{place[:80]!r} is not a host with an optional port.")
    return Endpoint(name, host(form["host"].strip("[]")), port(form["port"] or default_port))


def mail_server(value: object) -> str:
    if is_off(value):
        return ""
    scheme, _, rest = text(value).removesuffix("/").rpartition("://")
    if ":" in rest.rpartition("@")[0]:
        raise Problem(
            "The server's address holds a password, which everybody could read in the settings.",
            try_next="Put it in a file, and run: lpreserver set smtppassword FILE",
        )
    choice(scheme or "smtp", {"smtp": 0, "smtps": 0}, "smtp:// (STARTTLS) or smtps://")
    matching(endpoint(rest, 1).user, "[!-~]{0,254}", "a user name")
    return f"{scheme.lower() or 'smtp'}://{rest}"


def listener(value: object) -> str:
    if is_off(value):
        return ""
    place = f"127.0.0.1:{text(value)}" if text(value).isdecimal() else text(value)
    if not re.search(":[0-9]+$", place) or endpoint(place, 1).user:
        raise Problem(f"{value!r:.80} is not a port, or an address with a port.")
    return place


def rate(value: object) -> int | None:
    """Bytes per second; None for no limit."""
    word = text(value).upper()
    if word in ("0", "OFF"):
        return None
    speed = parse_rate(word) or 0
    if speed < 1024:
        raise Problem(
            f"{value!r:.80} is not a bandwidth limit.",
            try_next="Give bytes per second, 1K or more, such as 500K or 10M.",
        )
    return speed


def switch(value: object) -> bool:
    return bool(choice(value, _SWITCH, "ON or OFF"))


def percentage(value: object) -> int:
    return number(text(value).removesuffix("%"), 0, 99, "a percentage")


def optional_percentage(value: object) -> int | None:
    return None if text(value).lower() in ("off", "false") else percentage(value) or None


def addresses(value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list) else text(value).split(",")
    # Debian's cron drops the mail for a MAILTO with any other character.
    form = r"[A-Za-z0-9][\w.+-]*(@[A-Za-z0-9.-]+)?"
    return tuple(matching(item, form, "a mail address") for item in given if text(item))


def sender(value: object) -> str:
    given = () if is_off(value) else addresses(value)
    if len(given) > 1:
        raise Problem("Mail has one sender.")
    return "".join(given)


def mail_level(value: object) -> str:
    levels = {"all": "ALL", "warn": "WARN", "error": "ERRORS", "errors": "ERRORS"}
    return str(choice(value, levels, "ALL, WARN or ERRORS"))


SETTINGS: Mapping[str, Callable[[object], Any]] = {
    "recursive": switch,
    "pruneremote": switch,
    "email": addresses,
    "emailopts": mail_level,
    "duwarn": percentage,
    "duprune": optional_percentage,
    "mailfrom": sender,
    "smtp": mail_server,
    "smtppassword": path,
    "notify": path,
    "metrics": listener,
    "textfile": path,
}
