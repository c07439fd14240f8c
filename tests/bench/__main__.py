"""`make bench`: runs the benchmark in a fresh guest, and passes its arguments on."""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.lab.guest import Guest

with Guest() as guest:
    print(
        f"Guest: 2 processors, {'KVM' if guest.accelerated else 'software emulation'}", flush=True
    )
    guest.put(Path(__file__).parent / "replication.py", "/root/replication.py")
    sys.exit(subprocess.call(guest.ssh(shlex.join(["python3", "replication.py", *sys.argv[1:]]))))
