"""Sizes as people type them."""

import re


def parse_size(text: str) -> int | None:
    """Bytes, from `4096`, `1.5M` or `2 GiB`. None if it is no size."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else None


def parse_rate(text: str) -> int | None:
    """Bytes per second: a size, with or without `/s`."""
    return parse_size(text.upper().removesuffix("/S"))
