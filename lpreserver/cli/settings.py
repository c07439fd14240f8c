"""`set` and `get`."""

import os
import shlex

import click

from lpreserver.cli.common import RULE, load_config
from zfscore.errors import Problem
from zfscore.terminal import echo_json, json_option, require_root


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
def set_value(key: str, value: str) -> None:
    """Change a setting.

    \b
    recursive ON|OFF           Whether jobs include child datasets (ON)
    pruneremote ON|OFF         Whether targets without --keep follow the source's pruning (OFF)
    email ADDRESS[,ADDRESS]    Who is told of problems (root)
    emailopts ALL|WARN|ERRORS  Which messages are sent (WARN)
    duwarn 0-99                Warn when a pool or target is fuller than this (70)
    duprune 1-99|OFF           Above this, each job gives up the oldest snapshot (OFF)
    mailfrom ADDRESS|OFF       The sender (lpreserver@HOSTNAME)
    smtp SERVER|OFF            [smtps://][USER@]HOST[:PORT], in place of sendmail (OFF)
    smtppassword FILE|OFF      The file that holds that user's password (OFF)
    notify FILE|OFF            A file of apprise addresses, one on each line (OFF)
    metrics [HOST:]PORT|OFF    Where the daemon serves Prometheus (127.0.0.1:9956)
    textfile FILE|OFF          Where each health check writes the same metrics (OFF)
    """
    from lpreserver.config import values
    from lpreserver.config.edit import editing

    key = key.strip().lower()
    if key not in values.SETTINGS:
        raise Problem(f"{key!r} is not a setting.", f"They are: {', '.join(values.SETTINGS)}.")
    checked = values.SETTINGS[key](value)
    require_root()
    if key in ("smtppassword", "notify") and checked and os.stat(checked).st_mode & 0o044:
        remedy = f"Run: chmod 600 {shlex.quote(checked)}"
        raise Problem(f"Others can read the secrets in {checked}.", try_next=remedy)
    if key == "textfile" and checked and not os.path.isdir(folder := os.path.dirname(checked)):
        raise Problem(f"There is no folder {folder}.")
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
        }.get(key, f"{key} set to: {shown or 'OFF'}")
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
    further = {
        "E-mail sender": "mailfrom",
        "SMTP server": "smtp",
        "SMTP password file": "smtppassword",
        "Apprise addresses in": "notify",
        "Metrics served at": "metrics",
        "Metrics written to": "textfile",
    }
    for label, key in further.items():
        if (value := getattr(settings, key)) != settings._field_defaults[key]:
            lines[label] = value or "OFF"
    click.echo(f"Life-Preserver\n{RULE}")
    for label, value in lines.items():
        click.echo(f"{label:>{max(map(len, lines))}}: {value}")


def _percent(value: object) -> str:
    return f"{value}%" if value else "OFF"
