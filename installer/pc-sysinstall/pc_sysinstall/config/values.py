"""The keys of one scope, and the forms that their values take."""

import re
from collections.abc import Callable, Iterable

from pc_sysinstall.config.lines import Line, Remarks, Value
from pc_sysinstall.config.model import Password


class Scope:
    """The global keys, or those of one block. An empty value is no value; the first one wins."""

    def __init__(self, lines: Iterable[Line], remarks: Remarks) -> None:
        self.remarks = remarks
        self.lines: dict[tuple[str, str], Line] = {}
        for line in (line for line in lines if line.value):
            first = self.lines.setdefault((line.key, line.which), line)
            if first.value != line.value:
                remarks.warn(
                    line.number, f"{line.key} is ignored, as line {first.number} has set it"
                )

    def number(self, key: str, index: str = "") -> int:
        line = self.lines.get((key, index))
        return line.number if line else 0

    def get(
        self, key: str, convert: Callable[[str], Value], default: Value, index: str = ""
    ) -> Value:
        line = self.lines.get((key, index))
        value = self.remarks.convert(line, convert) if line else None
        return default if value is None else value

    def words(self, key: str, convert: Callable[[str], str]) -> tuple[str, ...]:
        """A list, separated by spaces or commas."""
        return tuple(
            self.get(key, lambda text: [*map(convert, text.replace(",", " ").split())], [])
        )

    def password(self, plain_key: str, hashed_key: str) -> Password | None:
        plain, hashed = self.get(plain_key, str, ""), self.get(hashed_key, _hash, "")
        if plain and hashed:
            self.remarks.error(
                self.number(hashed_key), f"give {plain_key} or {hashed_key}, not both"
            )
        return Password(plain or hashed, not plain) if plain or hashed else None


def _hash(text: str) -> str:
    if not re.fullmatch(r"[*!]|\$\w+\$[!-9;-~]+", text):
        raise ValueError("this is no password hash; `openssl passwd -6` makes one")
    return text


def matching(pattern: str, what: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"'{text[:80]}' is not {what}")
        return text

    return check


def choice(*allowed: str, refused: dict[str, str] | None = None) -> Callable[[str], str]:
    def check(text: str) -> str:
        if refused and text.lower() in refused:
            raise ValueError(refused[text.lower()])
        if text.lower() not in allowed:
            raise ValueError(f"'{text[:80]}' is none of {', '.join(allowed)}")
        return text.lower()

    return check


def yes_or_no(text: str) -> bool:
    return choice("yes", "no", "true", "false", "on", "off")(text) in ("yes", "true", "on")
