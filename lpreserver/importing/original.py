"""The crontab lines and the replication file of PC-BSD's Life Preserver."""

import re
from collections.abc import Sequence

from lpreserver.config import read
from lpreserver.config.model import short_host_name
from lpreserver.importing.haul import Haul
from zfscore.errors import Problem

_SCRIPT = re.compile(r"/backend/(\w+)\.sh(?:\s|$)")
_ROUTE_FIELDS = ("dataset", "time", "host", "user", "port", "remote")
_INTERVALS = {"0": "hourly", "0,30": "30min"}


def is_job(line: str) -> bool:
    return bool(_SCRIPT.search(line))


def is_route(line: str) -> bool:
    return line.count(":") >= 5 and not is_job(line) and "=" not in line


def translate(lines: Sequence[str], haul: Haul) -> None:
    """The rest of a crontab is other programs'."""
    for line in lines:
        # An iSCSI target's line goes on with its password.
        with haul.trying(":".join(" ".join(line.split()).split(":")[:6])):
            if script := _SCRIPT.search(line):
                _job(script[1], line[: script.start()].split(), line[script.end() :].split(), haul)
            elif is_route(line) and re.match("[A-Za-z]", line):
                _route(line, haul)


def _job(script: str, before: list[str], arguments: list[str], haul: Haul) -> None:
    if script == "runsnap" and len(arguments) == 2:
        dataset, keep = arguments
        frequency = "auto" if keep.lower() == "auto" else _frequency(before[:5])
        entry = {"dataset": dataset, "frequency": frequency, "keep": keep}
        haul.schedules.append(read.parse_schedule(entry))
    elif script == "runscrub" and arguments:
        # An anacrontab line starts with the days, a delay and a name.
        frequency = before[0] if len(before) == 4 else _frequency(before[:5])
        haul.scrubs.append(read.parse_scrub({"pool": arguments[-1], "frequency": frequency}))
    elif script == "runrep":
        if not any(route.dataset == name for route in haul.routes for name in arguments[:1]):
            raise Problem("Its target is in the replication file, which was not given or lacks it.")
    elif script != "zfsmon":
        raise Problem("This job is not known.")


def _frequency(fields: list[str]) -> str:
    match fields:
        case [minute, "*", "*", "*", "*"] if minute in _INTERVALS or minute.startswith("*/"):
            return _INTERVALS.get(minute, f"{minute[2:]}min")
        case ["0" | "00", hour, "*", "*", "*"]:
            return f"daily@{hour}"
        case ["0" | "00", hour, "*", "*", weekday]:
            return f"weekly@{'7' if weekday == '0' else weekday}@{hour}"
        case ["0" | "00", hour, day, "*", "*"]:
            return f"monthly@{day}@{hour}"
    raise Problem("This time has no equal here.")


def _route(line: str, haul: Haul) -> None:
    fields = line.split(":")
    if len(fields) != len(_ROUTE_FIELDS) or fields[5].strip().lower() == "iscsi":
        raise Problem("Only SSH targets can be carried over, as DS:TIME:HOST:USER:PORT:REMOTEDS.")
    entry = dict(zip(_ROUTE_FIELDS, fields, strict=True))
    haul.routes.append(read.parse_route(entry | {"name": short_host_name()}))
