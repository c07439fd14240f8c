"""`status`, `check`, `metrics` and `mail`."""

from typing import TYPE_CHECKING

import click

from lpreserver.cli.common import RULE, load_config
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    counted,
    echo_json,
    echo_problem,
    finish,
    json_option,
    printable,
    require_root,
    size_text,
    yes_option,
)

if TYPE_CHECKING:
    from lpreserver.progress import Progress
    from lpreserver.status import Status

_UNKNOWN = 3


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show each dataset's newest snapshot, the newest on each target, and what is wrong."""
    from lpreserver.health.alerts import LEVELS, find_alerts
    from lpreserver.health.facts import observe
    from lpreserver.status import statuses

    config = load_config()
    facts = observe(config)
    alerts = find_alerts(config, facts)
    found = statuses(config, facts, alerts)
    if as_json:
        echo_json([_as_dict(each) for each in found])
    else:
        click.echo(f"DATASET - TARGET - SNAPSHOT - REPLICATION\n{RULE}")
        for each in found:
            _echo_status(each)
    shown = {problem for each in found for problem in each.problems}
    for alert in (alert for alert in alerts if alert.text not in shown):
        echo_problem(Problem(*alert.text.split("\n", 1)), LEVELS[alert.level])


def _echo_status(status: "Status") -> None:
    host = status.route.host if status.route else "NONE"
    snapshot, sent = status.last_snapshot or "NONE", status.last_sent or "NONE"
    click.echo(f"{status.dataset} -> {host} - {snapshot} - {sent}")
    for line in [*([progress_text(status.progress)] if status.progress else []), *status.problems]:
        click.echo(printable("  " + line.replace("\n", "\n    ")))


def progress_text(progress: "Progress") -> str:
    if progress.waiting:
        return f"Running, and trying again: {progress.waiting}"
    total = f" of about {size_text(progress.total)}" if progress.total else ""
    return f"Running: {size_text(progress.done)}{total}, {size_text(progress.rate)}/s"


def _as_dict(status: "Status") -> dict[str, object]:
    fields = status._asdict()
    route = fields.pop("route")
    nested = {key: fields[key] and fields[key]._asdict() for key in ("last_run", "progress")}
    return fields | nested | {"target": route and route.destination}


class _Plugin(click.Command):
    """To Nagios, the 1 of a usage error would be a mere warning."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            click.echo(f"UNKNOWN: {error.format_message()}")
            ctx.exit(_UNKNOWN)


@click.command(cls=_Plugin)
@json_option
def check(as_json: bool) -> None:
    """List what is wrong, for Nagios: exits 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN)."""
    from lpreserver.health.alerts import LEVELS, find_alerts
    from lpreserver.health.facts import observe

    try:
        config = load_config()
        facts = observe(config)
        alerts = find_alerts(config, facts)
        level = max((alert.level for alert in alerts), default=0)
        jobs = len(config.schedules + config.routes + config.scrubs + config.clients)
        summary = f"{counted(len(facts.pools), 'pool')} and {counted(jobs, 'job')}, no problems"
        if not (alerts or facts.pools):
            raise Problem("No pool is imported.")
    except (Problem, OSError) as error:
        alerts, level, summary = [], _UNKNOWN, " ".join(str(error).split())
    lines = [" ".join(alert.text.split()) for alert in alerts]
    if lines:
        summary = lines[0] + (f" (and {len(lines) - 1} more)" if lines[1:] else "")
    if as_json:
        problems = [
            {"kind": a.kind, "subject": a.subject, "level": LEVELS[a.level], "text": a.text}
            for a in alerts
        ]
        echo_json({"status": LEVELS[level], "summary": summary, "problems": problems})
    else:
        details = [f"{LEVELS[a.level]}: {line}" for a, line in zip(alerts, lines, strict=True)]
        text = "\n".join([f"{LEVELS[level]}: {summary}", *details[1:]])
        # To Nagios, performance data follows a bar.
        click.echo(printable(text).replace("|", "/"))
    raise click.exceptions.Exit(level)


@click.command()
@click.option("--rules", is_flag=True, help="Print the alert rules for Prometheus instead.")
def metrics(rules: bool) -> None:
    """Print the metrics for Prometheus."""
    from importlib import resources

    if rules:
        click.echo(
            resources.files("lpreserver.health").joinpath("prometheus-rules.yml").read_text(),
            nl=False,
        )
        return
    from lpreserver.health.facts import observe
    from lpreserver.health.metrics import as_text

    config = load_config()
    click.echo(as_text(config, observe(config)), nl=False)


@click.group()
def mail() -> None:
    """Test the delivery of messages, and see to those that could not be delivered."""


@mail.command()
def test() -> None:
    """Send a test message to every address and service."""
    from lpreserver.health import delivery, outbox

    settings, failures = load_config().settings, []
    require_root()
    message = outbox.compose("Test message", "Life Preserver can reach you this way.")
    for name, way in delivery.recipients(settings).items():
        if problem := delivery.send(name, way, message):
            failures.append(problem)
        else:
            carrier = "apprise" if " " in name else settings.smtp or "sendmail"
            click.echo(f"Handed to {carrier}, for {name}.")
    finish(failures)


@mail.command("list")
@json_option
def list_mail(as_json: bool) -> None:
    """Show the messages that wait."""
    from lpreserver.health import outbox
    from lpreserver.restore.moments import written

    messages = outbox.waiting()
    if as_json:
        echo_json([message._asdict() for message in messages])
        return
    for message in messages:
        body = "\n  ".join(["", *message.body.splitlines(), *filter(None, [message.error])])
        click.echo(printable(f"{written(message.written)}: {message.subject}{body}\n"))
    click.echo(f"Waiting: {counted(len(messages), 'message')}.")


@mail.command()
def flush() -> None:
    """Try again now to deliver the messages that wait."""
    from lpreserver.health import delivery

    settings = load_config().settings
    require_root()
    finish(delivery.flush(settings))
    click.echo("No message waits any more.")


@mail.command()
@yes_option
def discard(yes: bool) -> None:
    """Drop the messages that wait."""
    from lpreserver.health import outbox

    require_root()
    seen = {message.id for message in outbox.waiting()}
    if seen:
        confirm(f"Drop {counted(len(seen), 'message')}?", yes)
        outbox.change(lambda messages: [m for m in messages if m.id not in seen])
    click.echo(f"Dropped {counted(len(seen), 'message')}.")
