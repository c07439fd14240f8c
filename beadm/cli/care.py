"""init, doctor and the settings."""

import click

from beadm.cli.common import change, look, succeed
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    counted,
    dry_run_option,
    echo_json,
    json_option,
    printable,
    require_root,
    yes_option,
)

_RANGES = {"keep": range(1001), "timeout": range(20, 86401)}


@click.command()
@dry_run_option
@yes_option
@json_option
def init(dry_run: bool, yes: bool, as_json: bool) -> None:
    """Adopt a Debian system on ZFS that something else installed."""
    from beadm import records
    from beadm.adoption.apply import adopt
    from beadm.adoption.plan import plan_adoption
    from beadm.adoption.survey import take_survey
    from beadm.observe import is_booted

    require_root()
    system = look()
    if system.is_set_up and records.ADOPTING not in system.container.local:
        succeed(as_json, [], "Already initialised", steps=[])
        return
    if not is_booted(system):
        raise Problem("Only the system that is running can be adopted", "Boot it first.")
    adoption = plan_adoption(take_survey(system))
    steps = list(adoption.steps())
    click.echo("\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)), err=as_json)
    if dry_run:
        if as_json:
            succeed(as_json, [], steps=steps)
        return
    confirm("Go ahead?", yes)
    with change(needs_menu=False) as system:
        warnings = adopt(system, adoption)
    disk = "" if adoption.is_uefi else f" from {adoption.first_bios_disk.disk.path}"
    succeed(as_json, warnings, "Initialised successfully", f"Restart{disk} to finish.", steps=steps)


@click.command()
@click.option("--fix", is_flag=True, help="Repair what can be repaired.")
@json_option
def doctor(fix: bool, as_json: bool) -> None:
    """Check that each boot environment can boot from each disk."""
    from beadm.doctor import examine

    with change() as system:
        repaired, remaining = examine(system.container.name, fix=fix)
    if as_json:
        groups = {"repaired": repaired, "problems": remaining}
        echo_json(
            {
                key: [{"subject": f.subject, "text": f.text} for f in findings]
                for key, findings in groups.items()
            }
        )
    else:
        lines = [f"Repaired: {finding.subject}: {finding.text}" for finding in repaired]
        lines += [f"{finding.subject}: {finding.text}" for finding in remaining]
        if not remaining:
            environments = counted(len(system.environments), "boot environment")
            lines.append(
                f"Checked {environments} and {counted(len(look().esps), 'ESP')}: no problems"
            )
        click.echo(printable("\n".join(lines)))
    if remaining:
        can_fix = not fix and any(finding.repair for finding in remaining)
        raise Problem(
            f"{counted(len(remaining), 'problem')} found",
            try_next="Try: beadm doctor --fix" * can_fix,
        )


@click.command()
@click.option("-H", "bare", is_flag=True, help="No header; fields separated by tabs.")
@json_option
@click.argument("key", required=False, type=click.Choice(list(_RANGES)))
def get(bare: bool, as_json: bool, key: str | None) -> None:
    """Show the settings."""
    system = look()
    values = {name: system.setting(f"beadm:{name}") for name in ([key] if key else _RANGES)}
    if as_json:
        echo_json(values)
    elif bare:
        click.echo("\n".join(f"{name}\t{value}" for name, value in values.items()))
    else:
        rows = {"PROPERTY": "VALUE", **values}
        click.echo("\n".join(f"{name:<8} {value}" for name, value in rows.items()))


@click.command("set")
@click.argument("assignments", nargs=-1, required=True, metavar="PROP=VALUE...")
def set_(assignments: tuple[str, ...]) -> None:
    """Change settings, for all boot environments.

    \b
    keep=N     how many automatic environments stay; 0 makes none
    timeout=N  seconds after which a trial boot counts as hung
    """
    from beadm.marks import set_marks

    values = {}
    for key, _, value in (assignment.partition("=") for assignment in assignments):
        if key not in _RANGES:
            raise click.UsageError(f"There is no setting '{key}'.")
        allowed = _RANGES[key]
        if not value.isdecimal() or len(value) > 9 or int(value) not in allowed:
            raise click.UsageError(f"{key} is a number from {allowed[0]} to {allowed[-1]}.")
        values[f"beadm:{key}"] = str(int(value))
    with change() as system:
        set_marks(system.container, values)
