"""An environment's /etc/default/grub, which is a shell script."""

import shlex
from pathlib import Path

from zfscore.shell import attempt

# Reads the files in the order of grub-mkconfig, and exports what they set.
SOURCE = """
set -a
for file in /etc/default/grub /etc/default/grub.d/*.cfg; do
    if [ -f "$file" ]; then . "$file" >&2; fi
done
"""
_HONOURED = (
    *("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT", "GRUB_CMDLINE_LINUX_RECOVERY"),
    *("GRUB_TIMEOUT", "GRUB_GFXMODE", "GRUB_TERMINAL", "GRUB_TERMINAL_OUTPUT"),
    "GRUB_SERIAL_COMMAND",
)
# x86 kernels read 2047 bytes, and the menu adds its own arguments.
_LONGEST = 1700


class Unreadable(Exception):
    pass


def files(root: Path) -> list[Path]:
    return [root / "etc/default/grub", *sorted(root.glob("etc/default/grub.d/*.cfg"))]


def read(root: Path) -> dict[str, str]:
    script = SOURCE + "printf '%s\\0' " + " ".join(f'"${name}"' for name in _HONOURED)
    outcome = attempt(
        ["chroot", str(root), "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-c", script]
    )
    values = outcome.output.split("\0")[:-1]
    if outcome.status or len(values) != len(_HONOURED):
        raise Unreadable(" ".join(outcome.errors.split())[-200:] or "it exits early")
    # The shell keeps the CR of a line that was saved on Windows.
    settings = {n: v.strip() for n, v in zip(_HONOURED, values, strict=True) if v.strip()}
    if sum(map(len, settings.values())) > _LONGEST:
        raise Unreadable(f"its settings are longer than {_LONGEST} characters")
    for name, value in settings.items():
        try:
            shlex.split(value)
        except ValueError:
            raise Unreadable(f"{name} has an unclosed quote") from None
    return settings
