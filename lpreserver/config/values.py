"""Checks of single values. The command line and the settings file share them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from lpreserver.config.model import TRANSPORTS, RemoteKeep
from lpreserver.timing import BadSchedule
from zfscore import names
from zfscore.errors import Problem
from zfscore.units import parse_rate

MAX_KEEP = 1_000_000
_SWITCH = dict.fromkeys(["on", "yes", "true"], True) | dict.fromkeys(["off", "no", "false"], False)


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


def remote_keep(value: object) -> RemoteKeep | None:
    words: dict[str, RemoteKeep | None] = {"auto": "auto", "source": "source", "all": None}
    return words[word] if (word := text(value).lower()) in words else count(value)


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
}
