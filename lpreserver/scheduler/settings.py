"""The settings that the jobs go by. A slip of the pen must not end the backups, or the mail."""

import os
from contextlib import suppress

from lpreserver import cron, lastrun, log, store
from lpreserver.config import read
from lpreserver.config.model import Config
from lpreserver.health.facts import SETTINGS
from zfscore.errors import Problem
from zfscore.files import ensure_file

_LAST_GOOD = store.FOLDER / "last-good.toml"


def load(earlier: Config | None = None) -> tuple[Config, Problem | None]:
    """Also gives the mistake that has made it fall back, and keeps the cron file up to date."""
    try:
        config = read.parse(text := read.read_text())
    except (Problem, OSError) as error:
        log.error(error)
        if not (earlier or _LAST_GOOD.exists()):
            raise
        mistake = Problem("The jobs go on with the earlier settings.", str(error))
        lastrun.note(SETTINGS, [mistake])
        return earlier or read.parse(os.fsdecode(_LAST_GOOD.read_bytes())), mistake
    lastrun.note(SETTINGS, [])
    # A full disk is when pruning is needed most.
    with suppress(OSError, Problem):
        cron.refresh()
        ensure_file(_LAST_GOOD, text, 0o600)
    return config, None
