"""The daemon as systemd sees it."""

import os
import shlex
import socket
from contextlib import suppress
from pathlib import Path

from lpreserver.cron import suite_command
from zfscore.files import ensure_file
from zfscore.locks import AlreadyRunning, locked
from zfscore.shell import LOCAL, run

LOCK = "daemon"
_NAME = "lpreserver.service"
_FILE = Path("/etc/systemd/system", _NAME)
_UNIT = """\
[Unit]
Description=Life Preserver: ZFS snapshots, replication and health
After=zfs.target network.target
RequiresMountsFor=/etc/lpreserver /var/lib/lpreserver
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={command}
ExecReload=kill -HUP $MAINPID
Restart=always
RestartSec=10
WatchdogSec=5min
# The daemon stops its jobs itself, so that the hook after a snapshot still runs.
KillMode=mixed
TimeoutStopSec=5min

[Install]
WantedBy=multi-user.target
"""


def tell(state: str) -> None:
    """As sd_notify(3) does."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def is_running() -> bool:
    try:
        with locked(LOCK, "The daemon"):
            return False
    except AlreadyRunning:
        return True


def is_installed() -> bool:
    return _FILE.exists()


def install() -> None:
    command = shlex.join([*suite_command(), "daemon"]).replace("%", "%%")
    ensure_file(_FILE, _UNIT.format(command=command))
    run(LOCAL, "systemctl", "enable", _NAME)
    run(LOCAL, "systemctl", "restart", _NAME)


def uninstall() -> None:
    if is_installed():
        run(LOCAL, "systemctl", "disable", "--now", _NAME)
        _FILE.unlink()
        run(LOCAL, "systemctl", "daemon-reload")
