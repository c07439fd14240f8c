"""The part of the menu that chooses screen, serial port and countdown."""

import re
import shlex
from collections.abc import Mapping, Sequence

from beadm.boot.script import THEME, indented, quoted

# Under Secure Boot GRUB has one font, 16 pixels high. A small mode, which the screen scales up,
# keeps it legible at 4K.
_MODES = "1280x720,1280x800,1024x768,800x600"
_COUNTDOWN = 5


def render(settings: Mapping[str, str], kernel_arguments: Sequence[str]) -> list[str]:
    terminals = (settings.get("GRUB_TERMINAL") or settings.get("GRUB_TERMINAL_OUTPUT", "")).split()
    # Without a countdown nobody can choose; with an endless one, nothing falls back.
    timeout = settings.get("GRUB_TIMEOUT", "")
    seconds = int(timeout) if re.fullmatch(r"[1-9][0-9]{0,2}", timeout) else _COUNTDOWN
    lines = ["set timeout_style=menu", f"set timeout={seconds}"]
    if not terminals or "gfxterm" in terminals:
        graphics = [
            *(f"insmod {module}" for module in ("all_video", "gfxterm", "gfxmenu", "png")),
            f"set gfxmode={quoted(settings.get('GRUB_GFXMODE', _MODES))}",
            "if terminal_output gfxterm; then",
            f"  set theme=($root)/{THEME}/theme.txt",
            "  export theme",
            "fi",
        ]
        lines += ["if loadfont unicode; then", *indented(graphics), "fi"]
    if command := _serial_command(settings, terminals, kernel_arguments):
        lines += [
            f"if {command}; then",
            "  terminal_input --append serial",
            "  terminal_output --append serial",
            "fi",
        ]
    return lines


def _serial_command(
    settings: Mapping[str, str], terminals: Sequence[str], kernel_arguments: Sequence[str]
) -> str:
    if "serial" in terminals and "GRUB_SERIAL_COMMAND" in settings:
        return " ".join(["serial", *map(quoted, shlex.split(settings["GRUB_SERIAL_COMMAND"])[1:])])
    for argument in kernel_arguments:
        if port := re.match(r"console=ttyS([0-3])\b(?:,([0-9]+))?", argument):
            return f"serial --unit={port[1]} --speed={port[2] or 9600}"
    return "serial" if "serial" in terminals else ""
