"""`replicate`: adding, listing, running and removing targets."""

import click

from lpreserver.cli import recovery, repair
from lpreserver.cli.common import RULE, dataset_argument, dataset_name, load_config
from lpreserver.cli.excludes import add_exclude_commands
from lpreserver.cli.routes import host_argument, one_route, routes_of
from lpreserver.cli.schedules import warn_if_unserved
from zfscore.errors import Problem
from zfscore.terminal import (
    dry_run_option,
    echo_json,
    echo_warnings,
    finish,
    json_option,
    require_root,
    size_text,
)

_NO_ISCSI = Problem(
    "iSCSI targets are not supported.",
    try_next="Use SSH, or import the pool here and use: lpreserver replicate add --local",
)


class _WithoutIscsi(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        verbs = (["expand"], ["export"], ["import"], ["saveiscsi"])
        if args[:1] in verbs or args[:2] == ["add", "iscsi"]:
            raise _NO_ISCSI
        return super().parse_args(ctx, args or ["--help"])


@click.group(cls=_WithoutIscsi)
def replicate() -> None:
    """Copy snapshots to other machines or pools.

    HOST may be left out when the dataset has one target. HOST:REMOTEDS tells apart several
    targets on one host; a pool on this machine has the host `local`.
    """


@replicate.command()
@click.argument("words", nargs=-1, metavar="HOST USER PORT DATASET REMOTEDS TIME")
@click.option("--local", is_flag=True, help="REMOTEDS is on this machine; omit HOST USER PORT.")
@click.option("--name", help="The replica's name in REMOTEDS.  [default: the short host name]")
@click.option("--transport", metavar="auto|agent|plain", help="[default: auto]")
@click.option(
    "--keep", metavar="N|TIERS|auto|source|all", help="Retention on the target.  [default: all]"
)
@click.option("--bwlimit", metavar="RATE", help="Bytes per second, such as 500K or 10M, or off.")
@click.option("--retries", metavar="N", help="Further tries without progress.  [default: 5]")
@click.option("--window", metavar="FROM-TO|off", help="Run only then, such as 19:00-06:00.")
@click.option("--timeout", metavar="TIME", help="End a run that hangs.  [default: 30min]")
@click.option("--overdue", metavar="AGE|off", help="Report a replica this old.  [default: by TIME]")
@click.option("--take-over", is_flag=True, help="Carry on a replica that another source made.")
@json_option
def add(
    words: tuple[str, ...], local: bool, take_over: bool, as_json: bool, **options: str | None
) -> None:
    """Test a target, and replicate DATASET to REMOTEDS/HOSTNAME on it from now on.

    TIME is sync (after each scheduled snapshot), an hour from 0 to 23, hour, 30min, 10s and the
    like, plug (when a local pool's disk is plugged in) or manual. Adding a target again changes
    its time and the options given.
    """
    from lpreserver.config.edit import route_from
    from lpreserver.replication import enrol, explain

    keys = (
        ["dataset", "remote", "time"]
        if local
        else ["host", "user", "port", "dataset", "remote", "time"]
    )
    if len(words) != len(keys):
        raise click.UsageError(f"Expected {len(keys)} arguments, but got {len(words)}.")
    config = load_config()
    given = {key: value for key, value in options.items() if value is not None}
    route = route_from(config, dict(zip(keys, words, strict=True)) | given)
    require_root()
    findings = enrol.add(config, route, take_over)

    tier = "minimal" if findings.missing_rights else "full"
    tier = "append-only" if findings.is_append_only else tier
    if as_json:
        warnings = [warning.as_dict() for warning in findings.warnings]
        found = {"uses": findings.transport, "rights": tier, "warnings": warnings}
        echo_json(route.fields() | found)
    else:
        click.echo(
            f"{route.dataset} will be replicated to {route.destination} ({route.time.text})."
        )
        click.echo(f"Transport: {findings.transport}. Rights: {tier}.")
        if tier == "minimal":
            click.echo(f"That is enough. To mirror renames too, as root on {route.machine}:")
            click.echo(f"  {explain.allow_command(route, findings.missing_rights)}")
    echo_warnings(findings.warnings)
    if route.time.text != "manual":
        warn_if_unserved(route.time)


@replicate.command("list")
@json_option
def list_routes(as_json: bool) -> None:
    """List the targets."""
    from lpreserver.config.model import short_host_name

    routes = load_config().routes
    if as_json:
        echo_json([route.fields() for route in routes])
        return
    click.echo(f"Scheduled replications:\n{RULE}")
    for route in routes:
        login = f"{route.login}[{route.login.port}]" if route.login else route.host
        extras = {
            "Name": route.name if route.name != short_host_name() else None,
            "Keep": route.keep,
            "Limit": route.bwlimit and f"{size_text(route.bwlimit)}/s",
            "Window": route.window,
            "Verify": route.verify
            and route.verify.text + " deep" * route.deep + " drill" * route.drill,
        }
        rest = "".join(f" {label}: {value}" for label, value in extras.items() if value)
        click.echo(f"{route.dataset} -> {login}:{route.remote} Time: {route.time.text}{rest}")


@replicate.command()
@click.argument("dataset", required=False, callback=dataset_name)
@host_argument
@click.option("--bwlimit", metavar="RATE", help="Override the target's bandwidth limit.")
@click.option("--retries", metavar="N", help="Override the target's number of retries.")
@dry_run_option
@json_option
def run(
    dataset: str | None,
    host: str | None,
    bwlimit: str | None,
    retries: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Send the snapshots that the targets lack. It takes none itself.

    Without HOST it serves every target of DATASET; without DATASET, every target.
    """
    from lpreserver.cli.reports import replicate_all
    from lpreserver.config import values

    config = load_config()
    routes = routes_of(config, dataset, host)
    if bwlimit is not None:
        routes = [route._replace(bwlimit=values.rate(bwlimit)) for route in routes]
    if retries is not None:
        routes = [route._replace(retries=values.retries(retries)) for route in routes]
    require_root()
    reports = replicate_all(config, routes, dry_run, as_json)
    if as_json:
        echo_json([report.as_dict() for report in reports])
    finish([failure for report in reports for failure in report.failures])


@replicate.command()
@dataset_argument
@host_argument
def remove(dataset: str, host: str | None) -> None:
    """Stop replicating to a target. The replica stays there."""
    from lpreserver.replication import enrol

    config = load_config()
    route = one_route(config, dataset, host)
    require_root()
    echo_warnings(enrol.remove(config, route))
    click.echo(f"{dataset} is no longer replicated to {route.destination}. The replica stays.")


@replicate.command()
def key() -> None:
    """Print this machine's public key, for a server's `client add`."""
    from lpreserver.replication import keys

    require_root()
    click.echo(keys.public_key())


@replicate.command()
@click.argument("host")
@click.argument("user")
@click.argument("port", default="22")
def keyexchange(host: str, user: str, port: str) -> None:
    """Accept a target's host key, and give it this machine's key."""
    from lpreserver.config import values
    from lpreserver.config.model import Login
    from lpreserver.replication import keys

    login = Login(values.host(host), values.user(user), values.port(port))
    require_root()
    keys.exchange(login)
    click.echo(f"This machine can now log in as {login}.")


for command in (repair.init, repair.resolve, repair.pruneremote, recovery.restore):
    replicate.add_command(command)
add_exclude_commands(replicate, "replication-exclude", "replication")
