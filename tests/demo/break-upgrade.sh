#!/bin/bash
# `make demo`, second scene. It runs on a system that pc-sysinstall has installed.
set -euo pipefail
show() { printf '\n# %s\n' "$1"; eval "$1"; }

printf '\n\n== Upgrade a clone of the system, with an "upgrade" that leaves it unable to start\n'
show 'beadm list'
show "beadm upgrade --name broken -- sh -c 'echo none /data tmpfs nonsense >> /etc/fstab'"
show 'beadm list'
printf '\n\n== Reboot, with nobody at the keyboard. Emulated, the two boots take two minutes\n'
