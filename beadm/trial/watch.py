"""Watching a trial from inside, from early boot until it has passed or failed.

The initramfs leaves a guard running, which restarts the machine unless it hears from here.
"""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType

from beadm import marks, notices, records
from beadm.activate import commit_default
from beadm.model import Environment
from beadm.observe import observe, trial_under_way
from beadm.records import Trial
from beadm.session import exclusive
from beadm.trial import health
from beadm.trial.outcome import record_failure
from zfscore import libzfs
from zfscore.errors import Problem
from zfscore.mounts import read_mounts, root_dataset
from zfscore.shell import LOCAL, attempt, run

_GUARD = Path("/run/beadm-guard/messages")
_POLL_SECONDS = 2
# How long the checks may go on failing once the system has started.
_PATIENCE = 60


class Failed(Exception):
    pass


class ShutDown(Exception):
    pass


def watch(container: str) -> bool:
    """Returns whether the machine stays up."""
    system = observe(container)
    if system.running and (trial := trial_under_way(system)):
        signal.signal(signal.SIGTERM, _on_shutdown)
        try:
            _judge(container, system.running, trial)
        except ShutDown:
            _fail(container, "the machine was shut down before it had come up")
            return False
        except Failed as failure:
            # The guard is left armed, in case the shutdown hangs.
            try:
                _fail(container, str(failure))
            finally:
                run(LOCAL, "systemctl", "reboot", "--no-block", "--check-inhibitors=no")
            return False
    _tell_guard("done")
    return True


def _on_shutdown(_: int, __: FrameType | None) -> None:
    raise ShutDown


def _judge(container: str, running: Environment, trial: Trial) -> None:
    if trial.becomes_default:
        notices.announce([notices.on_trial(running)])
    try:
        _await_health(trial)
    except Problem as problem:
        raise Failed(problem.what) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _tell_guard("done")
    with exclusive(container) as system:
        tried = system.running
        if not tried or tried.trial != trial:
            return
        if not trial.becomes_default:
            marks.set_marks(tried, {records.TRIAL: ""})
            return
        try:
            commit_default(system, tried)
        except Problem as problem:
            record_failure(tried, f"it came up, but could not be made the default: {problem}")


def _await_health(trial: Trial) -> None:
    deadline = time.monotonic() + trial.seconds
    has_started = False
    while _is_still_wanted(trial):
        began = time.monotonic()
        _tell_guard("alive")
        complaint = _why_not_started()
        if not complaint and not has_started:
            has_started, deadline = True, began + _PATIENCE
        if not complaint and trial.becomes_default:
            complaint = _why_unhealthy(trial)
        if not complaint:
            return
        if time.monotonic() > deadline:
            raise Failed(complaint)
        time.sleep(_POLL_SECONDS)
        # Waiting for a passphrase is no hang.
        if any(Path("/run/systemd/ask-password").glob("ask.*")):
            deadline += time.monotonic() - began


def _is_still_wanted(trial: Trial) -> bool:
    """`beadm activate` ends a trial, for a user who knows better than the checks."""
    stored = libzfs.get_properties(root_dataset(read_mounts()) or "", [records.TRIAL])
    return Trial.decode(stored.get(records.TRIAL, "")) == trial


def _why_not_started() -> str:
    targets = ["emergency.target", "basic.target", "default.target"]
    states = attempt(["systemctl", "is-active", *targets]).output.split()
    if len(states) != len(targets):
        return "it hung: systemd did not answer"
    emergency, basic, default = (state == "active" for state in states)
    if emergency:
        raise Failed("it went into emergency mode")
    if default:
        return ""
    jobs = map(str.split, attempt(["systemctl", "list-jobs", "--no-legend"]).output.splitlines())
    busy = [job[1] for job in jobs if job[-1:] == ["running"]]
    # Some login screens keep this one waiting until somebody logs in.
    if basic and busy == ["plymouth-quit-wait.service"]:
        return ""
    return "it hung" + f", waiting for {', '.join(busy[:3])}" * bool(busy)


def _why_unhealthy(trial: Trial) -> str:
    if complaint := health.first_complaint(trial.expected):
        return complaint
    for check in health.own_checks(Path("/")):
        _tell_guard("alive")
        if complaint := health.complaint_of(check):
            return complaint
    return ""


def _fail(container: str, reason: str) -> None:
    # Without the lock: whoever has it may be what hangs.
    system = observe(container)
    if system.running and trial_under_way(system):
        record_failure(system.running, reason)


def _tell_guard(message: str) -> None:
    # An initrd without the guard has no such pipe, and one whose guard has ended no reader.
    with suppress(OSError):
        pipe = os.open(_GUARD, os.O_WRONLY | os.O_NONBLOCK)
        os.write(pipe, f"{message}\n".encode())
        os.close(pipe)
