"""`make bench [PART [ARGUMENTS OF ITS SCRIPT]]`, each part in a fresh guest."""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.boot.desk import booted
from tests.lab.guest import Guest

MACHINES = {
    "replication": Guest,
    "restore": Guest,
    "environments": booted,
    "throttle": lambda: Guest(module="patched"),
    "blocks": lambda: Guest(module="patched", disk_limit="throttling.iops-total=100"),
}
PARTS = ["planning", *MACHINES]


def run(part, arguments):
    if part == "planning":
        subprocess.run([sys.executable, "-m", "tests.bench.planning", *arguments], check=True)
        return
    with MACHINES[part]() as machine:
        print(f"{part}: {'KVM' if machine.accelerated else 'software emulation'}", flush=True)
        for script in Path(__file__).parent.glob("[!_]*.py"):
            machine.put(script, f"/root/{script.name}")
        command = shlex.join(["python3", f"{part}.py", *arguments])
        if status := subprocess.call(machine.ssh("-n", command)):
            sys.exit(status)


words = sys.argv[1:]
if not words:
    for name in PARTS:
        run(name, [])
elif words[0] in PARTS:
    run(words[0], words[1:])
else:
    run("replication", words)
