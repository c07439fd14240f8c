"""/etc/cron.d/lpreserver, which is generated from the settings.

Every line runs the same command, which works out what is due. So schedules that fall due
together share a snapshot, and any later line catches up on one that was missed.
"""

import shlex
import sys
from pathlib import Path

from lpreserver.config.model import FILE, Config
from lpreserver.config.read import load
from zfscore.files import ensure_file
from zfscore.locks import locked
from zfscore.shell import SYSTEM_PATH

CRON_FILE = Path("/etc/cron.d/lpreserver")


def render(config: Config, python: str) -> str:
    timings = [s.frequency for s in config.schedules] + [r.time for r in config.routes]
    if all(timing.text == "manual" for timing in timings):
        return ""
    # Each interval is a multiple of the shorter ones, and all of them include the full hour.
    if minutes := min((t.minutes for t in timings if t.minutes), default=None):
        times = ["0 * * * *" if minutes == 60 else f"*/{minutes} * * * *"]
    else:
        hours = sorted({t.hour for t in timings if t.hour is not None})
        times = [*(f"0 {hour} * * *" for hour in hours), "30 * * * *"]

    # To cron, a bare % is a line break.
    command = shlex.join([python, "-P", "-m", "lpreserver", "run-due"]).replace("%", r"\%")
    lines = [
        f"# Generated from {FILE}; changes here are lost.",
        f"PATH={SYSTEM_PATH}:/usr/bin:/bin",
    ]
    if config.settings.email:
        lines.append(f"MAILTO={','.join(config.settings.email)}")
    lines += [f"{time} root {command}" for time in [*times, "@reboot"]]
    return "\n".join(lines) + "\n"


def install(config: Config) -> None:
    text = render(config, sys.executable)
    if not text:
        CRON_FILE.unlink(missing_ok=True)
    else:
        ensure_file(CRON_FILE, text)


def refresh() -> None:
    """Follows changes that were made to the settings by hand."""
    with locked("config"):
        install(load())


def is_available() -> bool:
    return any(Path("/usr/sbin", daemon).exists() for daemon in ("cron", "crond"))
