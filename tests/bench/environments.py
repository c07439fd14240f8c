"""Times beadm beside the stock commands. It runs in the lab's installed system."""

import re
import statistics
import subprocess
import time
from pathlib import Path

ROUNDS = 3
COMMANDS = {
    "beadm create": "beadm create timed",
    "snapshot, clone, stock update-grub": (
        "zfs snapshot tank/ROOT/default@stock; "
        "zfs clone -o canmount=noauto -o mountpoint=/ tank/ROOT/default@stock tank/ROOT/stock; "
        "update-grub.distrib"
    ),
    "beadm list": "beadm list",
    "zfs list, import click": "zfs list -r tank/ROOT; python3 -c 'import click'",
}
# In one process, which spares the set-up a hundred starts of Python.
CREATE_MANY = """
import sys
from beadm.create import create
from beadm.observe import observe, observe_one
system = observe("tank/ROOT")
for number in range(*map(int, sys.argv[1:])):
    create(system, f"be{number}", system.running)
    system = observe_one(system, f"be{number}")
"""
PEERS = dict(zip(list(COMMANDS)[::2], list(COMMANDS)[1::2], strict=True))


def sh(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{script}\n{done.stdout}{done.stderr}")
    return done.stdout


def undo(tool):
    if tool == "beadm create":
        sh("beadm destroy -F timed")
    elif "stock" in tool:
        if "vmlinuz" not in Path("/boot/grub/grub.cfg").read_text():
            raise SystemExit("The stock update-grub wrote no menu.")
        sh("zfs destroy -R tank/ROOT/default@stock; rm /boot/grub/grub.cfg")


def seconds(tool):
    start = time.monotonic()
    sh(COMMANDS[tool])
    elapsed = time.monotonic() - start
    undo(tool)
    return elapsed


def programs(tool):
    sh(f'strace -f -z -e execve -o /run/trace bash -ec "{COMMANDS[tool]}"')
    undo(tool)
    # Less the shell that starts them.
    return len(re.findall(r"execve\(", Path("/run/trace").read_text())) - 1


def main():
    sh("mkdir -p /boot/grub")
    print(
        "\n| Environments | Command | Seconds | Range | Speed against its peer | Programs started |"
    )
    print("|---|---|---|---|---|---|")
    present = 1
    for count in (3, 100):
        sh(f"python3 -c '{CREATE_MANY}' {present} {count}")
        present = count
        rounds = [{tool: seconds(tool) for tool in COMMANDS} for _ in range(ROUNDS)]
        times = {tool: [each[tool] for each in rounds] for tool in COMMANDS}
        for tool, taken in times.items():
            median = statistics.median(taken)
            ratio = statistics.median(times[PEERS.get(tool, tool)]) / median
            spread = f"{min(taken):.2f}-{max(taken):.2f}"
            row = (
                f"| {count} | {tool} | {median:.2f} | {spread} | {ratio:.2f}x | {programs(tool)} |"
            )
            print(row, flush=True)


main()
