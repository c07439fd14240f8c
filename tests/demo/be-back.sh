#!/bin/bash
# After break-upgrade.sh and a reboot.
set -euo pipefail

printf '\n\n== The machine is back on the old system, and says why\n\n# beadm list\n'
beadm list
[ "$(findmnt --noheadings --output source /)" = tank/ROOT/default ]
