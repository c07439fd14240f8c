"""What a user should know about the environments, for `beadm list` and the login message."""

from collections.abc import Sequence
from pathlib import Path

from beadm import faults, records
from beadm.model import Environment, System
from beadm.observe import is_bypassed
from zfscore.terminal import printable

BYPASSED = "the machine has started through another boot loader; see `beadm doctor`"
_LOGIN_MESSAGE = Path("/run/motd.d/beadm")


def on_trial(environment: Environment) -> str:
    return (
        f"{environment.name} is on trial: the machine restarts unless it proves healthy. "
        f"To keep it regardless: beadm activate {environment.name}"
    )


def notes_on(system: System, environment: Environment) -> list[str]:
    notes = []
    if failure := environment.mark(records.FAILURE):
        notes.append(f"its trial boot failed at {failure}")
    if environment.mark(records.UNFINISHED) == "upgrade":
        notes.append("its upgrade has not succeeded; inspect it with `beadm chroot`, or destroy it")
    elif (system.is_set_up and environment.inventory) or faults.why_unmountable(environment):
        if reason := faults.why_unbootable(system, environment):
            notes.append(f"cannot boot: {reason}")
        else:
            notes += faults.kernel_faults(system, environment).values()
    if environment.mark(records.CROWDED_OUT):
        notes.append("not in the menu of an ESP that is full")
    if environment is system.running:
        notes += filter(None, [environment.mark(records.LEFT_BEHIND)])
        if records.ADOPTING in system.container.local:
            notes.append("the machine has not yet started through beadm's menu; see `beadm init`")
        elif is_bypassed(system):
            notes.append(BYPASSED)
    return notes


def announce(lines: Sequence[str]) -> None:
    """Puts lines in the journal and in the message of the day."""
    text = printable("".join(f"beadm: {line}\n" for line in lines))
    print(text, end="", flush=True)
    _LOGIN_MESSAGE.parent.mkdir(exist_ok=True)
    _LOGIN_MESSAGE.write_text(text)
