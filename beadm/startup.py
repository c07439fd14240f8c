"""What happens once an environment has come up, and when its packages change."""

import time
from pathlib import Path

from beadm import changes, faults, marks, notices, records
from beadm.boot import firmware, others
from beadm.boot.loader import update_loaders
from beadm.boot.publish import Publisher, all_esps, inspect
from beadm.model import Environment, System, last_booted
from beadm.observe import hostid, including, is_booted, kernel_argument, observe, trial_under_way
from beadm.trial.outcome import conclude_earlier_trial
from zfscore.errors import Problem
from zfscore.terminal import counted


def after_boot(system: System, running: Environment) -> list[Problem]:
    container = system.container.name
    with all_esps(system) as (esps, _):
        conclude_earlier_trial(system, esps)
        # Mounting has cleared the flag by which the next step would know.
        verify = any(esp.was_dirty for esp in esps)
    previous = last_booted(system.environments)
    order = max(int(time.time()), int(previous.mark(records.BOOTED)) + 1 if previous else 0)
    marks.set_marks(running, {records.BOOTED: str(order), records.AUTOMATIC: ""})
    # The pool now carries this boot's host id, whichever loader started it.
    if current := hostid():
        marks.set_marks(system.container, {records.HOSTID: current})
    if records.ADOPTING in system.container.local and kernel_argument("beadm.esp"):
        _finish_adoption(system)
    try:
        return refresh(observe(container), verify=verify)
    finally:
        if previous and previous is not running:
            _note_left_behind(system, previous, running)
        _announce(observe(container))


def refresh(system: System, *, thorough: bool = False, verify: bool = False) -> list[Problem]:
    """Lets the ESPs follow the environment at /. `thorough` does all that update-grub would."""
    warnings: list[Problem] = []
    if system.running:
        system = including(system, [inspect(system.running, Path("/"), reread_settings=thorough)])
    if thorough:
        warnings += others.find_other_systems()
    with Publisher(system) as publisher:
        warnings += publisher.run(verify=verify)
        if may_update_loader(system):
            update_loaders(publisher.esps)
    return warnings + (faults.left_out(system, system.running) if system.running else [])


def may_update_loader(system: System) -> bool:
    is_proven = not trial_under_way(system) and records.ADOPTING not in system.container.local
    return is_booted(system) and is_proven


def _finish_adoption(system: System) -> None:
    if firmware.is_uefi():
        firmware.put_first(system.esps)
    marks.set_marks(system.container, {records.ADOPTING: ""})


def _note_left_behind(system: System, previous: Environment, running: Environment) -> None:
    try:
        paths = changes.changed_files(system, previous, running) or []
        first = ", ".join(changes.summary(paths, 5))
        note = f"lacks the changes to {counted(len(paths), 'file')} in '{previous.name}': {first}"
    except Problem as problem:
        paths, note = (
            ["unknown"],
            f"may lack changes made in '{previous.name}' ({problem.why[:200]})",
        )
    marks.set_marks(running, {records.LEFT_BEHIND: f"{note}; see `beadm changes`" if paths else ""})


def _announce(system: System) -> None:
    newest = [e for e in system.environments if e.mark(records.FAILURE)][-1:]
    concerned = {e.name: e for e in [*newest, system.running] if e}
    notices.announce(
        [f"{name}: {note}" for name, e in concerned.items() for note in notices.notes_on(system, e)]
    )
