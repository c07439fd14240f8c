"""Sizes and durations as people type them."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_size(text: str) -> int | None:
    """Bytes, from `4096`, `1.5M` or `2 GiB`. None if it is no size."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else None


def parse_rate(text: str) -> int | None:
    """Bytes per second: a size, with or without `/s`."""
    return parse_size(text.upper().removesuffix("/S"))


def parse_duration(text: str) -> int | None:
    """Seconds, from `90s`, `30min` or `2 days`. None if it is no duration."""
    unit = "s|m|min|h|d|w|(?:second|minute|hour|day|week)s?"
    match = re.fullmatch(f"([0-9]{{1,8}}) *({unit})", text.strip().lower())
    return int(match[1]) * _SECONDS[match[2][0]] if match else None


def duration_text(seconds: int) -> str:
    """The shortest that `parse_duration` reads back."""
    unit = next(unit for unit in ("d", "h", "min", "s") if seconds % _SECONDS[unit[0]] == 0)
    return f"{seconds // _SECONDS[unit[0]]}{unit}"


def percent_full(used: int, available: int) -> int:
    return 100 * used // max(1, used + available)
