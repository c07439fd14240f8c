"""`make bench [environments | restore | ARGUMENTS OF replication.py]`, each in a fresh guest."""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.boot.desk import booted
from tests.lab.guest import Guest


def run_in(machine, script, arguments=()):
    print(f"{script}: {'KVM' if machine.accelerated else 'software emulation'}", flush=True)
    machine.put(Path(__file__).parent / script, f"/root/{script}")
    if status := subprocess.call(machine.ssh("-n", shlex.join(["python3", script, *arguments]))):
        sys.exit(status)


arguments = sys.argv[1:]
if arguments not in (["environments"], ["restore"]):
    with Guest() as guest:
        run_in(guest, "replication.py", arguments)
if arguments in ([], ["restore"]):
    with Guest() as guest:
        guest.put(Path(__file__).parent / "replication.py", "/root/replication.py")
        run_in(guest, "restore.py")
if arguments in ([], ["environments"]):
    with booted() as system:
        run_in(system, "environments.py")
