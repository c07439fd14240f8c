"""Finding out, one boot later, how far a trial got that could not report for itself."""

import time
from collections.abc import Sequence

from beadm import faults, marks, records
from beadm.boot import script
from beadm.boot.esp import Esp
from beadm.model import Environment, System
from beadm.observe import boot_id

# GRUB and then the initramfs leave the last stage that was reached on the ESP.
_STAGES = {
    "": "GRUB did not start it, because it could not write to its ESP or was not used",
    "menu": "another entry was chosen in the boot menu",
    "missing": "its kernel or initrd was missing from the ESP",
    "damaged": "its kernel or initrd on the ESP was damaged, or refused by Secure Boot",
    "kernel": "its kernel panicked or hung before it found the disks, or its initrd is damaged",
    "import": "the pool could not be imported or unlocked, or its root could not be mounted",
    "hang": "it hung in the initramfs, before its root was mounted",
    "system": "it panicked, hung or lost power after its root was mounted",
}


def record_failure(environment: Environment, reason: str) -> None:
    when = time.strftime("%Y-%m-%d %H:%M")
    marks.set_marks(environment, {records.TRIAL: "", records.FAILURE: f"{when}: {reason}"[:1000]})


def last_stage(token: str, esps: Sequence[Esp]) -> str:
    stages = [""]
    for esp in esps:
        variables = esp.grub_variables()
        if variables.get("trial_token") == token:
            stages.append(variables.get("trial_stage", ""))
        note = esp.read(script.STAGE).decode("latin-1").split()
        stages += note[1:2] if note[:1] == [token] else []
    return max((stage for stage in stages if stage in _STAGES), key=list(_STAGES).index)


def conclude_earlier_trial(system: System, esps: Sequence[Esp]) -> None:
    tried = system.on_trial
    if not tried or not tried.trial or tried.trial.boot_id == boot_id():
        return
    stage = last_stage(tried.trial.token, esps)
    is_guarded = any(kernel.is_guarded for kernel in faults.usable_kernels(system, tried)[:1])
    # Without the hooks, a boot that went well leaves no trace either.
    if stage == "kernel" and not is_guarded:
        marks.set_marks(tried, {records.TRIAL: ""})
    else:
        record_failure(tried, _STAGES[stage])
