"""Adding what was found to the settings. Nothing that is there is replaced."""

from collections.abc import Collection, Sequence
from pathlib import Path

from lpreserver.config.edit import Editor
from lpreserver.config.model import Config
from lpreserver.importing import original, sanoid
from lpreserver.importing.haul import Haul, read_lines
from zfscore.errors import Problem


def gather(files: Sequence[Path], existing: Collection[str]) -> Haul:
    """Each file's kind is told from its lines."""
    haul, of_original = Haul(), list[str]()
    for file in files:
        lines = read_lines(file)
        if lines and sanoid.is_heading(lines[0]):
            sanoid.translate(lines, existing, haul)
        elif any(original.is_job(line) or original.is_route(line) for line in lines):
            of_original += lines
        else:
            why = "It is no sanoid.conf, and has no job or target of Life Preserver."
            raise Problem(f"{file} has nothing to import.", why)
    # A job that replicates needs to find its target.
    original.translate(sorted(of_original, key=original.is_job), haul)
    return haul


def new_part(haul: Haul, config: Config, existing: Collection[str]) -> Haul:
    new = Haul(losses=list(haul.losses), notes=list(haul.notes))
    taken = {
        *(f"the schedule of {schedule.dataset}" for schedule in config.schedules),
        *(f"the scrub of {scrub.pool}" for scrub in config.scrubs),
        *(f"the target {route.destination}" for route in config.routes),
    }

    def is_new(title: str, dataset: str) -> bool:
        if dataset not in existing:
            new.losses.append(f"{title}: there is no dataset {dataset}.")
        elif title in taken:
            new.notes.append(f"{title}: there is one already, which stays.")
        else:
            taken.add(title)
            return True
        return False

    new.schedules = [s for s in haul.schedules if is_new(f"the schedule of {s.dataset}", s.dataset)]
    new.scrubs = [s for s in haul.scrubs if is_new(f"the scrub of {s.pool}", s.pool)]
    new.routes = [r for r in haul.routes if is_new(f"the target {r.destination}", r.dataset)]
    tops = {schedule.dataset for schedule in new.schedules}
    new.excludes = {top: children for top, children in haul.excludes.items() if top in tops}
    if new.schedules and not config.settings.recursive:
        raise Problem(
            "Nothing was imported.",
            "With the setting `recursive` off, the children would get no snapshots.",
            "Run: lpreserver set recursive ON",
        )
    return new


def write(haul: Haul, editor: Editor) -> None:
    for schedule in haul.schedules:
        editor.put_schedule(schedule)
    for scrub in haul.scrubs:
        editor.put_scrub(scrub)
    for route in haul.routes:
        editor.put_route(route)
    for top, children in haul.excludes.items():
        known = editor.config.excludes.get(("snapshot-exclude", top), ())
        editor.set_excludes("snapshot-exclude", top, sorted({*known, *children}))
