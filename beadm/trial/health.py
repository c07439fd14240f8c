"""What it means for a system to have come up."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from zfscore.errors import Problem
from zfscore.shell import LOCAL, attempt, run

CHECKS = Path("etc/beadm/health.d")
# Each part, and the word by which a user skips it.
PARTS = {
    "display manager": "display-manager",
    "graphical session": "display-manager",
    "SSH server": "sshd",
    "network": "network",
    "default route": "network",
}
_UNITS = {
    "display manager": ["display-manager.service"],
    "SSH server": ["ssh.service", "ssh.socket"],
}
# A service that crashes and restarts is active for a while each time, a login screen for longer.
_STEADY_SECONDS = {"SSH server": 10, "display manager": 25}
_CHECK_SECONDS = 20
_NOT_A_CHECK = re.compile(r"\..*|README.*|.*(~|\.bak|\.dpkg-\w+|\.disabled)")


def up_now(steady_for: Mapping[str, float] = {}) -> list[str]:
    parts = [p for p, units in _UNITS.items() if _is_any_active(units, steady_for.get(p, 0))]
    # A display manager stays up even after it has given up on the screen.
    if "display manager" in parts and _has_graphical_session(steady_for.get("display manager", 0)):
        parts.append("graphical session")
    links = json.loads(run(LOCAL, "ip", "-json", "address", "show", "up", "scope", "global"))
    if any("LOWER_UP" in link.get("flags", []) and any(link["addr_info"]) for link in links):
        parts.append("network")
    return parts + ["default route"] * has_default_route()


def has_default_route() -> bool:
    return any(run(LOCAL, "ip", family, "route", "show", "default") for family in ("-4", "-6"))


def _is_any_active(units: Sequence[str], seconds: float) -> bool:
    return any(
        unit.get("ActiveState") == "active"
        and _age(unit["ActiveEnterTimestampMonotonic"]) >= seconds
        for unit in _shown(
            "systemctl", "show", "-pActiveState", "-pActiveEnterTimestampMonotonic", *units
        )
    )


def _has_graphical_session(seconds: float) -> bool:
    """A login screen is one too."""
    listed = attempt(["loginctl", "list-sessions", "--no-legend"]).output
    ids = [line.split()[0] for line in listed.splitlines()]
    return any(
        session.get("Type") in ("x11", "wayland")
        and session.get("Seat")
        and session["State"] != "closing"
        and _age(session["TimestampMonotonic"]) >= seconds
        for session in (_shown("loginctl", "show-session", *ids) if ids else [])
    )


def _shown(*command: str) -> list[dict[str, str]]:
    blocks = attempt(command).output.split("\n\n")
    return [dict(re.findall(r"(?m)^(\w+)=(.*)$", block)) for block in blocks]


def _age(microseconds: str) -> float:
    return time.monotonic() - int(microseconds) / 1e6


def own_checks(root: Path) -> list[Path]:
    checks = sorted(p for p in (root / CHECKS).glob("*") if not _NOT_A_CHECK.fullmatch(p.name))
    for check in checks:
        if not check.is_symlink() and not os.access(check, os.X_OK):
            raise Problem(
                f"The health check /{CHECKS / check.name} is not executable",
                try_next="In the environment that is to be tried, `chmod +x` it or remove it.",
            )
    return checks


def first_complaint(expected: Sequence[str]) -> str:
    up = up_now(_STEADY_SECONDS) if expected else []
    for part in expected:
        if part not in up:
            return f"the {part} did not come up"
    limit = ["timeout", "--kill-after=2", str(_CHECK_SECONDS)]
    # systemd's own place for units that judge a boot.
    if attempt([*limit, "systemctl", "start", "boot-complete.target"]).status:
        return "a unit that boot-complete.target requires failed"
    return ""


def complaint_of(check: Path) -> str:
    outcome = attempt(["timeout", "--kill-after=2", str(_CHECK_SECONDS), str(check)])
    if not outcome.status:
        return ""
    said = (outcome.output + outcome.errors).strip().rpartition("\n")[2][:200]
    verdict = "timed out" if outcome.status in (124, 137) else "failed"
    return f"the health check {check.name} {verdict}" + f" ({said})" * bool(said)
