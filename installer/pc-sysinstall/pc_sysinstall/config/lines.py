"""The lines of a configuration file, and the remarks on them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from pc_sysinstall.config import keys
from zfscore.errors import Problem

Value = TypeVar("Value")

_LARGEST = 256 << 10
_MOST_REMARKS = 100


class Line(NamedTuple):
    number: int
    # As the manual spells it, with 0 for the number of a disk.
    key: str
    value: str
    # The number in `disk1` or the interface in `netSaveIP_eth0`.
    which: str = ""


class Remarks:
    """Collects all that is wrong with a file, so that one run reports it all."""

    def __init__(self) -> None:
        self.errors: list[tuple[int, str]] = []
        self.warnings: list[tuple[int, str]] = []

    def error(self, number: int, text: str) -> None:
        self.errors.append((number, text))

    def warn(self, number: int, text: str) -> None:
        self.warnings.append((number, text))

    def convert(self, line: Line, convert: Callable[[str], Value]) -> Value | None:
        try:
            return convert(line.value)
        except ValueError as error:
            self.error(line.number, f"{line.key}: {error}")
            return None

    def raise_errors(self) -> None:
        if self.errors:
            raise Problem(
                "The configuration has errors; no disk was written", "\n".join(listed(self.errors))
            )


def listed(remarks: list[tuple[int, str]]) -> list[str]:
    """Number 0 stands for the file as a whole."""
    ordered = sorted(dict.fromkeys(remarks), key=lambda remark: (not remark[0], remark[0]))
    lines = [f"line {number}: {text}" if number else text for number, text in ordered]
    return lines[:_MOST_REMARKS] + ["and more"] * (len(lines) > _MOST_REMARKS)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
    except OSError as error:
        raise Problem(f"{path} cannot be read", f"{error.strerror}.") from None
    if len(content) > _LARGEST:
        raise Problem(f"{path} is larger than {_LARGEST >> 10} KiB, so it is no configuration")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise Problem(f"{path}, line {number}: not UTF-8", try_next="Save it as UTF-8.") from None


def split_lines(text: str, remarks: Remarks) -> Iterator[Line]:
    """No remark quotes a line that is not understood: it may be a password."""
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if not raw.strip() or raw.lstrip().startswith("#"):
            continue
        typed, equals, value = raw.partition("=")
        key, index = keys.recognise(typed.strip())
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", raw):
            remarks.error(number, "holds a control character; save the file as plain UTF-8 text")
        elif key in keys.COMMITS:
            yield Line(number, key, "")
        elif not equals:
            remarks.error(number, "is neither KEY=VALUE nor a commit word")
        elif not key:
            shown = f" '{typed.strip()}'" * bool(re.fullmatch(r"\s*[\w-]{1,40}\s*", typed))
            meant = keys.nearest(typed.strip())
            if meant in keys.TOO_GRAVE_TO_MISS:
                remarks.error(number, f"unknown key{shown}; did you mean {meant}?")
            else:
                remarks.warn(
                    number,
                    f"unknown key{shown}, ignored" + f"; did you mean {meant}?" * bool(meant),
                )
        elif key in keys.PASSWORDS:
            # In `key = value` the space is plainly no part of the password.
            value = value.lstrip() if typed != typed.rstrip() else value
            if value != _unquoted(value):
                remarks.warn(number, f"the spaces or quotes around {key} are part of the password")
            yield Line(number, key, value)
        else:
            yield Line(
                number, key, value.strip() if key in keys.COMMANDS else _unquoted(value), index
            )


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1""", value.strip())
    return (quoted[2] if quoted else value).strip()
