"""Choosing the environment that boots next."""

import secrets
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from beadm import changes, faults, marks, mounting, records
from beadm.boot.publish import inspect, publish
from beadm.hooks import install as hooks
from beadm.model import Environment, System
from beadm.notices import BYPASSED
from beadm.observe import boot_id, including, is_booted, is_bypassed
from beadm.records import Trial
from beadm.session import claimed, require_own_loader, reversible
from beadm.trial import health
from zfscore import mount_cache
from zfscore.errors import Problem
from zfscore.files import ensure_file

_POOL_CACHE = Path("etc/zfs/zpool.cache")


def make_default(system: System, name: str) -> list[Problem]:
    with claimed(system.named(name)):
        system, target, warnings = _prepare(system, name, "default")
        if target.mark(records.UNFINISHED):
            raise Problem(
                f"Boot environment '{name}' was not activated",
                "Its upgrade failed.",
                f"If you have repaired it, let it prove that: beadm activate --try {name}",
            )
        if (failure := target.mark(records.FAILURE)) and target is not system.running:
            raise Problem(
                f"Boot environment '{name}' was not activated",
                f"Its trial boot failed at {failure}.",
                f"Use `beadm activate --try {name}`, or boot it from the menu first.",
            )
        return warnings + commit_default(system, target)


def commit_default(system: System, target: Environment) -> list[Problem]:
    with reversible(system) as undo:
        _cancel_trials(system, undo)
        outdated = (records.FAILURE, records.AUTOMATIC, records.UNFINISHED)
        marks.set_marks(target, dict.fromkeys(outdated, ""), undo)
        marks.set_default(system, target.dataset, undo)
        return publish(system.container.name, verify=True)


def boot_once(
    system: System,
    name: str,
    *,
    becomes_default: bool,
    seconds: int | None = None,
    skipped: Collection[str] = (),
) -> list[Problem]:
    wanted = system.named(name)
    if becomes_default and wanted is system.default and not _better_refuge(system, wanted):
        raise Problem(
            f"Boot environment '{name}' is the default already",
            "A trial of it would have nothing to fall back to.",
        )
    with claimed(system.named(name)):
        system, target, warnings = _prepare(system, name, "try" if becomes_default else "once")
        expected = health.up_now() if becomes_default and is_booted(system) else []
        trial = Trial(
            secrets.token_hex(8),
            boot_id(),
            seconds or system.setting(records.TIMEOUT),
            becomes_default,
            tuple(part for part in expected if health.PARTS[part] not in skipped),
        )
        if not faults.usable_kernels(system, target)[0].is_guarded:
            warnings.append(Problem(f"Nothing will restart the machine if '{name}' hangs", _REFIT))
        with reversible(system) as undo:
            _cancel_trials(system, undo, but=target)
            if becomes_default and (refuge := _better_refuge(system, target)):
                marks.set_default(system, refuge.dataset, undo)
                warnings.append(
                    Problem(
                        f"'{refuge.name}' is now the default, so that a failed trial returns to it"
                    )
                )
            fresh = {records.TRIAL: trial.encode(), records.FAILURE: "", records.AUTOMATIC: ""}
            marks.set_marks(target, fresh, undo)
            return warnings + publish(system.container.name, verify=True)


def _better_refuge(system: System, target: Environment) -> Environment | None:
    """Whoever has picked another environment in the menu may be fleeing the default."""
    running = system.running
    if not running or running in (target, system.default) or running.trial:
        return None
    return running if is_booted(system) and faults.is_offered(system, running) else None


def cancel_trial(system: System) -> list[Problem]:
    with reversible(system) as undo:
        _cancel_trials(system, undo)
        return publish(system.container.name)


def _cancel_trials(system: System, undo: ExitStack, but: Environment | None = None) -> None:
    for environment in system.environments:
        if environment is not but:
            marks.set_marks(environment, {records.TRIAL: ""}, undo)


_REFIT = "It lacks beadm's hooks. Install beadm in it if need be, then run: beadm doctor --fix"


def _prepare(
    system: System, name: str, way: Literal["default", "once", "try"]
) -> tuple[System, Environment, list[Problem]]:
    """Proves that it can boot, and tells it of pools and datasets that came after its time."""
    require_own_loader(system)
    refusal = f"Boot environment '{name}' was not activated"
    with mounting.opened(system, system.named(name)) as root:
        system = including(system, [inspect(system.named(name), root, reread_settings=True)])
        target = system.named(name)
        if reason := faults.why_unbootable(system, target):
            raise Problem(refusal, f"It cannot boot: {reason}.", "Try: beadm doctor --fix")
        is_guarded = faults.usable_kernels(system, target)[0].is_guarded
        can_report = is_guarded and hooks.has_beadm(root)
        # A guard that hears nothing restarts even a system that works.
        if not can_report and (way == "try" or (way == "once" and is_guarded)):
            raise Problem(refusal, "It could not report that it has come up.", _REFIT)
        if way == "try":
            health.own_checks(root)
        if is_booted(system) and target is not system.running:
            _pass_on_caches(root)
    warnings = faults.left_out(system, target)
    if is_bypassed(system) and records.ADOPTING not in system.container.local:
        warnings.append(Problem("The next boot may ignore this", f"{BYPASSED.capitalize()}."))
    if (pending := system.on_trial) and pending not in (target, system.running):
        warnings.append(Problem(f"'{pending.name}' was set to boot next, and no longer is"))
    return system, target, warnings + _left_behind(system, target)


def _pass_on_caches(root: Path) -> None:
    for cache in [Path("/", _POOL_CACHE), *Path("/", mount_cache.FOLDER).glob("*")]:
        if cache.is_file():
            ensure_file(root / cache.relative_to("/"), cache.read_bytes())


def _left_behind(system: System, target: Environment) -> list[Problem]:
    running = system.running
    if not running or running is target:
        return []
    try:
        paths = changes.changed_files(system, running, target)
    except Problem as problem:
        return [Problem(f"The files that '{target.name}' lacks could not be listed", str(problem))]
    if paths is None:
        return [Problem(f"'{target.name}' shares no history with '{running.name}'", _UNRELATED)]
    if not paths:
        return []
    return [
        Problem(
            f"These files have changed in '{running.name}', and '{target.name}' lacks the changes:",
            "\n".join(changes.summary(paths, 20)),
            f"List them at any time with: beadm changes {running.name} {target.name}",
        )
    ]


_UNRELATED = "It has its own passwords, settings and packages."
