"""Small JSON files that remember what has happened. Everybody may read them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lpreserver import log
from zfscore.errors import Problem
from zfscore.files import replace_file

FOLDER = Path("/var/lib/lpreserver")
# In memory. It also stands in while the disk is full, which is when mail must not repeat itself.
VOLATILE = Path("/run/lpreserver")
FORMAT_VERSION = 1


def load(name: str) -> dict[str, Any]:
    """Empty if there is none, or a damaged one."""
    for path in (VOLATILE / f"{name}.json", FOLDER / f"{name}.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = json.loads(path.read_bytes())
            if fields["version"] != FORMAT_VERSION:
                raise Problem(f"{path} is from a newer lpreserver.", "", "Upgrade, or delete it.")
            return dict(fields)
    return {}


def save(name: str, fields: Mapping[str, object], *, is_volatile: bool = False) -> None:
    text = json.dumps({"version": FORMAT_VERSION, **fields})
    for folder in [VOLATILE] if is_volatile else [FOLDER, VOLATILE]:
        try:
            replace_file(folder / f"{name}.json", text)
        except OSError as error:
            # A full disk is no time to stop making backups.
            log.warning(f"{name} could not be saved in {folder}: {error}")
        else:
            if folder == FOLDER:
                (VOLATILE / f"{name}.json").unlink(missing_ok=True)
            return


def forget(name: str) -> None:
    for folder in (FOLDER, VOLATILE):
        with suppress(OSError):
            (folder / f"{name}.json").unlink()
