"""sanoid.conf. The defaults and the order of precedence are those of sanoid 2.2."""

import re
from collections.abc import Collection, Mapping, Sequence

from lpreserver.config import read, values
from lpreserver.config.model import Schedule
from lpreserver.importing.haul import Haul
from zfscore.errors import Problem
from zfscore.names import is_within, parent_of, upwards

Section = dict[str, str]
_DEFAULTS = {
    "frequently": "0",
    "hourly": "48",
    "daily": "90",
    "weekly": "0",
    "monthly": "6",
    "yearly": "0",
    "frequent_period": "15",
    "daily_hour": "23",
    "autosnap": "yes",
    "autoprune": "yes",
}
_TIERS = {
    "frequently": "last",
    **{t: t for t in ("hourly", "daily", "weekly", "monthly", "yearly")},
}
_HOOKS = {"pre_snapshot_script": "before", "post_snapshot_script": "after"}
# These are not inherited, and not taken from a template.
_STRUCTURE = ("use_template", "recursive", "path", "skip_children", "process_children_only")
_CARRIED = {*_DEFAULTS, *_HOOKS, *_STRUCTURE, "script_timeout"}


def is_heading(line: str) -> bool:
    return line.startswith("[")


def translate(lines: Sequence[str], existing: Collection[str], haul: Haul) -> None:
    sections = _sections(lines)
    policies = _policies(sections, sorted(existing), haul)
    schedules: dict[str, Schedule | None] = {}
    for name, policy in sorted(policies.items()):
        schedules[name] = None
        with haul.trying(f"[{name}]"):
            schedules[name] = _schedule(name, policy)
    wanted = {name: schedule for name, schedule in schedules.items() if schedule}
    leads_to_wanted = {above for name in wanted for above in upwards(name)}

    # A schedule here covers the children, so only a dataset that differs needs its own.
    owners: dict[str, Schedule] = {}
    for name in sorted(existing, key=lambda name: name.split("/")):
        above, own = owners.get(parent_of(name)), wanted.get(name)
        if own and not (above and above[1:] == own[1:]):
            haul.schedules.append(owners.setdefault(name, own))
        elif above and (own or name in leads_to_wanted):
            owners[name] = above
            haul.notes += [f"{name} gets snapshots too, for its children's sake."] * (not own)
        elif above:
            for top in (
                top for top in upwards(name) if top in owners and owners[top].dataset == top
            ):
                haul.excludes.setdefault(top, []).append(name)
    if haul.schedules:
        haul.notes.append("The autosnap_ snapshots stay until you remove them.")
        haul.notes.append("A child that is created later gets its parent's schedule.")


def _sections(lines: Sequence[str]) -> dict[str, Section]:
    """configparser refuses a repeated key, where sanoid takes the first."""
    sections: dict[str, Section] = {}
    section = None
    for line in lines:
        key, is_pair, value = line.partition("=")
        if heading := re.fullmatch(r"\[([^\]]*)\]\s*(?:[#;].*)?", line):
            section = sections.setdefault(heading[1].strip(), {})
        elif is_pair and section is not None:
            section.setdefault(key.strip().lower(), value.strip())
        else:
            raise Problem("This is not a sanoid.conf.", f"It has the line {line[:80]!r}.")
    return sections


def _policies(
    sections: Mapping[str, Section], existing: Sequence[str], haul: Haul
) -> dict[str, Section]:
    """What sanoid would do with each dataset."""
    templates = {n.lower(): s for n, s in sections.items() if n.lower().startswith("template_")}
    policies: dict[str, Section] = {}
    known = set(existing)
    for title, section in sections.items():
        if title.lower() in templates or title.lower() == "version":
            continue
        with haul.trying(f"[{title}]"):
            name = values.dataset(section.get("path") or title)
            if name not in known:
                raise Problem("There is no such dataset.")
            layers = [] if name in policies else [_DEFAULTS, templates.get("template_default", {})]
            for template in filter(
                None, map(str.strip, section.get("use_template", "").split(","))
            ):
                if (key := f"template_{template.lower()}") not in templates:
                    raise Problem(f"There is no template {template[:80]!r}.")
                layers.append(templates[key])
            given = {k: v for layer in [*layers, section] for k, v in layer.items()}
            policy = policies.get(name, {}) | {
                k: v for k, v in given.items() if k not in _STRUCTURE
            }
            if not _schedule(name, policy) and _is_on(policy["autoprune"]):
                haul.notes.append(f"[{title}]: it gets no snapshots, so nothing is pruned there.")
            if left := sorted(key for key in given if key not in _CARRIED):
                haul.notes.append(f"[{title}]: no equal here for {', '.join(left)[:500]}.")
            if any(policy.get(key) for key in _HOOKS):
                haul.notes.append(f"[{title}]: its scripts get no SANOID_ variables here.")
            _spread(name, policy, section, existing, policies)
    return policies


def _spread(
    name: str,
    policy: Section,
    section: Section,
    existing: Sequence[str],
    policies: dict[str, Section],
) -> None:
    recursive = section.get("recursive", "")
    is_recursive = recursive.lower() == "zfs" or _is_on(recursive)
    skips, only_children = (_is_on(section.get(key, "")) for key in _STRUCTURE[3:])
    for child in existing if is_recursive or skips else ():
        if child != name and is_within(child, name):
            policies[child] = policy | ({"autosnap": "no"} if skips else {})
    policies[name] = policy | ({"autosnap": "no"} if only_children else {})


def _schedule(name: str, policy: Section) -> Schedule | None:
    counts = {
        tier: values.number(policy[key], 0, values.MAX_KEEP, f"a count for {key}")
        for key, tier in _TIERS.items()
    }
    if not (_is_on(policy["autosnap"]) and any(counts.values())):
        return None
    frequency = "hourly" if counts["hourly"] else f"daily@{policy['daily_hour']}"
    if counts["last"]:
        period = values.number(policy["frequent_period"], 1, 60, "a period in minutes")
        minutes = max(divisor for divisor in range(1, period + 1) if 60 % divisor == 0)
        frequency = "hourly" if minutes == 60 else f"{minutes}min"
    keep = ",".join(f"{tier}={count}" for tier, count in counts.items())
    entry = {"dataset": name, "frequency": frequency}
    entry["keep"] = keep if _is_on(policy["autoprune"]) else str(values.MAX_KEEP)
    entry |= {hook: policy[key] for key, hook in _HOOKS.items() if policy.get(key)}
    if seconds := policy.get("script_timeout"):
        # To sanoid, 0 or less is no limit.
        entry["hooktimeout"] = "1d" if seconds == "0" or seconds.startswith("-") else seconds
    return read.parse_schedule(entry)


def _is_on(value: str) -> bool:
    return value == "1" or (value not in ("", "0") and values.switch(value))
