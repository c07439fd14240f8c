"""`set`, `get` and `status`."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import RULE, load_config
from zfscore.errors import Problem
from zfscore.terminal import echo_json, echo_warnings, json_option, require_root

if TYPE_CHECKING:
    from lpreserver.status import Status


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
def set_value(key: str, value: str) -> None:
    """Change a setting.

    \b
    recursive ON|OFF           Whether jobs include child datasets (ON)
    pruneremote ON|OFF         Whether targets without --keep follow the source's pruning (OFF)
    email ADDRESS[,ADDRESS]    Where cron mails the jobs' messages (root)
    emailopts ALL|WARN|ERRORS  Which messages those are (WARN)
    duwarn 0-99                Warn when a pool is fuller than this (70)
    duprune 1-99|OFF           Above this, each job gives up the oldest snapshot (OFF)
    """
    from lpreserver.config import values
    from lpreserver.config.edit import editing

    key = key.strip().lower()
    if key not in values.SETTINGS:
        raise Problem(f"{key!r} is not a setting.", f"They are: {', '.join(values.SETTINGS)}.")
    checked = values.SETTINGS[key](value)
    require_root()
    with editing() as editor:
        editor.set(key, checked)
    switched = "enabled" if checked else "disabled"
    shown = ",".join(checked) if isinstance(checked, tuple) else checked
    click.echo(
        {
            "recursive": f"Recursive mode {switched}",
            "pruneremote": f"Prune remote mode {switched}",
            "email": f"Setting email notification to: {shown}",
            "emailopts": f"E-Mail mode set to: {shown}",
            "duwarn": f"Disk space warning set to: {shown}%",
            "duprune": f"Disk space pruning set to: {_percent(checked)}",
        }[key]
    )


@click.command()
@json_option
def get(as_json: bool) -> None:
    """Show the settings."""
    settings = load_config().settings
    if as_json:
        echo_json(settings._asdict())
        return
    lines = {
        "Recursive mode": "ON" if settings.recursive else "OFF",
        "Prune remote mode": "ON" if settings.pruneremote else "OFF",
        "E-mail notifications": settings.emailopts,
        "E-mail addresses": ",".join(settings.email),
        "Disk space warn at": f"{settings.duwarn}%",
        "Disk space prune snapshots at": _percent(settings.duprune),
    }
    click.echo(f"Life-Preserver\n{RULE}")
    for label, value in lines.items():
        click.echo(f"{label:>{max(map(len, lines))}}: {value}")


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show each dataset's newest snapshot, and the newest that has reached each target."""
    from lpreserver.status import full_pools, statuses
    from zfscore.threads import Background

    config = load_config()
    full = Background(lambda: full_pools(config))
    found = statuses(config)
    if as_json:
        echo_json([_as_dict(each) for each in found])
    else:
        click.echo(f"DATASET - TARGET - SNAPSHOT - REPLICATION\n{RULE}")
        for each in found:
            _echo_status(each)
    echo_warnings(Problem(f"{pool} is {used}% full.") for pool, used in full.result().items())


def _echo_status(status: "Status") -> None:
    host = status.route.host if status.route else "NONE"
    snapshot, sent = status.last_snapshot or "NONE", status.last_sent or "NONE"
    click.echo(f"{status.dataset} -> {host} - {snapshot} - {sent}")
    for problem in status.problems:
        click.echo("  " + problem.replace("\n", "\n    "))


def _as_dict(status: "Status") -> dict[str, object]:
    fields = status._asdict()
    route, run = fields.pop("route"), fields.pop("last_run")
    return fields | {"target": route and route.destination, "last_run": run and run._asdict()}


def _percent(value: object) -> str:
    return f"{value}%" if value else "OFF"
