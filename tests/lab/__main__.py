"""Runs scripts as root in a fresh guest, with a reboot between them. Without any, opens a shell."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

from tests.lab.guest import Guest
from tests.lab.installed import installed
from tests.lab.system import System


def main():
    parser = argparse.ArgumentParser(prog="tests/lab/run", description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, metavar="SCRIPT")
    parser.add_argument("--system", action="store_true", help="boot a system made by pc-sysinstall")
    parser.add_argument("--patched", action="store_true", help="with the write-throttle patch")
    arguments = parser.parse_args()
    scripts = arguments.scripts
    for script in scripts:
        if not script.exists():
            parser.error(f"{script} does not exist")
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    module = "patched" if arguments.patched else None
    with System(installed("plain")) if arguments.system else Guest(module=module) as guest:
        if arguments.system:
            guest.boot()
            guest.install_checkout()
        if arguments.system and module:
            guest.lend_build(module)
            guest.run("zfs-throttle install --no-environment")
            guest.reboot()
        if not scripts:
            return subprocess.call(guest.ssh())
        for number, script in enumerate(scripts):
            if number:
                guest.reboot()
            guest.put(script, "/run/lab-script")
            # A terminal lets scripts show progress bars.
            terminal = ["-t"] if sys.stdin.isatty() and sys.stdout.isatty() else ["-n"]
            if status := subprocess.call(guest.ssh(*terminal, "bash /run/lab-script")):
                return status
    return 0


sys.exit(main())
