"""/etc/cron.d/lpreserver, which is generated from the settings.

Every line runs the same command, which works out what is due. So schedules that fall due
together share a snapshot, and any later line catches up on one that was missed.
"""

import shlex
import sys
from pathlib import Path

from lpreserver.config.model import FILE, Config
from lpreserver.config.read import load
from lpreserver.timing import beat_of
from zfscore.files import ensure_file
from zfscore.locks import locked
from zfscore.shell import SYSTEM_PATH

CRON_FILE = Path("/etc/cron.d/lpreserver")


def suite_command(python: str = sys.executable) -> list[str]:
    """This installation's `lpreserver`, whatever the PATH."""
    return [python, "-P", "-m", "lpreserver"]


def render(config: Config, python: str) -> str:
    settings = config.settings
    jobs = (*config.schedules, *config.routes, *config.scrubs, *config.clients)
    if not (jobs or settings.email or settings.notify or settings.textfile):
        return ""
    timings = [s.frequency for s in config.schedules] + [r.time for r in config.routes]
    timings += [client.time for client in config.clients if client.time]
    minutes = max(1, (beat_of(timings).seconds or 0) // 60)
    times = ["* * * * *" if minutes == 1 else f"*/{minutes} * * * *"]

    # To cron, a bare % is a line break.
    command = shlex.join([*suite_command(python), "run-due", "--quiet"]).replace("%", r"\%")
    lines = [
        f"# Generated from {FILE}; changes here are lost.",
        f"PATH={SYSTEM_PATH}:/usr/bin:/bin",
    ]
    # cron itself mails only what keeps lpreserver from doing so.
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
