"""`client`: what a backup server's admin does."""

import shlex
import time
from typing import TYPE_CHECKING, TextIO

import click

from lpreserver.cli.common import RULE, dataset_argument, dataset_name, load_config
from zfscore.errors import Problem
from zfscore.terminal import (
    confirm,
    counted,
    dry_run_option,
    echo_json,
    echo_warnings,
    finish,
    json_option,
    printable,
    require_root,
    yes_option,
)

if TYPE_CHECKING:
    from lpreserver.config.model import Client

_LONGEST_KEY = 16384
optional_dataset = click.argument("dataset", required=False, callback=dataset_name)


@click.group()
def client() -> None:
    """Keep other machines' backups here, where they cannot erase them."""


@client.command()
@dataset_argument
@click.option(
    "--key",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="The client's public key; - reads it.",
)
@click.option("--account", metavar="USER", help="Who receives it here.  [default: backupuser]")
@click.option("--quota", metavar="SIZE|none", help="The room for all its backups.")
@click.option(
    "--keep", metavar="TIERS|all", help="Such as all=7,daily=30,monthly=12.  [default: all]"
)
@click.option("--overdue", metavar="AGE|off", help="Report a client this silent.  [default: 3d]")
@click.option(
    "--pull",
    nargs=3,
    metavar="USER@HOST[:PORT] DATASET TIME",
    help="Fetch that dataset from the client, which then needs no key.",
)
@click.option("--window", metavar="FROM-TO|off", help="Pull only then, such as 19:00-06:00.")
@click.option("--timeout", metavar="TIME", help="End a pull that hangs.  [default: 30min]")
@dry_run_option
@json_option
def add(
    dataset: str,
    key: TextIO | None,
    quota: str | None,
    pull: tuple[str, str, str] | None,
    dry_run: bool,
    as_json: bool,
    **options: str | None,
) -> None:
    """Give a client DATASET, with an append-only key. It prints the grants and the key line.

    The client names DATASET as its REMOTEDS. Adding it again changes the options given.
    """
    from lpreserver.cli.schedules import warn_if_unserved
    from lpreserver.config import values
    from lpreserver.config.edit import overlaid
    from lpreserver.config.model import as_written
    from lpreserver.config.read import parse_client
    from lpreserver.replication import keys
    from lpreserver.server import authorized, enrol
    from lpreserver.server.pull import offer_command

    config, pulling = load_config(), {}
    old = config.client_in(dataset)
    if not (old or key or pull):
        raise click.UsageError("A new client needs --key or --pull.")
    if pull:
        user, host, port = values.endpoint(pull[0], 22)
        pulling = {"user": user or "root", "host": host, "port": port}
        pulling |= {"source": pull[1], "time": pull[2]}
    elif (options["window"] or options["timeout"]) and not (old and old.login):
        raise click.UsageError("--window and --timeout are for --pull.")
    known = as_written(old) if old else {"dataset": dataset, "account": "backupuser"}
    new = parse_client(overlaid(known, options, pulling))
    public = authorized.parse_key(key.read(_LONGEST_KEY)) if key else ""
    size = None if quota is None else values.quota(quota)
    require_root()
    enrolment = enrol.plan_enrolment(config, new, public, size)
    if not dry_run:
        enrol.enrol(enrolment, public)

    echo_warnings(enrol.loopholes(new))
    commands = [shlex.join(command) for command in enrolment.commands]
    theirs = f"{authorized.forced(offer_command(new))} {keys.public_key()}" if new.login else ""
    if as_json:
        lines = {"key_line": enrolment.key_line or None, "client_key_line": theirs or None}
        echo_json(as_written(new) | {"dry_run": dry_run, "commands": commands, **lines})
        return
    click.echo("\n  ".join(["Would run:" if dry_run else "Ran:", *commands]))
    if public:
        file = authorized.file_of(authorized.account_named(new.account))
        click.echo(f"{'Would put' if dry_run else 'Put'} in {file}:\n  {enrolment.key_line}")
    if new.login:
        click.echo(f"On {new.login.host}, put in {new.login.user}'s authorized_keys:\n  {theirs}")
        exchange = shlex.join(["lpreserver", "replicate", "keyexchange", *map(str, new.login)])
        click.echo(f"Then accept its host key here with: {exchange}")
    warn_if_unserved(new.time)


@client.command("list")
@json_option
def list_clients(as_json: bool) -> None:
    """List the clients, with their last arrival and how much of their room they use."""
    from lpreserver import lastrun, progress
    from lpreserver.cli.health import progress_text
    from lpreserver.config.model import as_written
    from lpreserver.restore.moments import written
    from zfscore import lzc

    clients, gone = load_config().clients, lastrun.LastRun(message="The dataset does not exist.")
    runs = [
        lastrun.load_or_new(lastrun.id_of("client", c.dataset)) if lzc.exists(c.dataset) else gone
        for c in clients
    ]
    if as_json:
        found = (
            {"last_arrival": r.succeeded or None, "full": r.full, "problem": r.message}
            for r in runs
        )
        echo_json([as_written(each) | more for each, more in zip(clients, found, strict=True)])
        return
    click.echo(f"CLIENT - LAST ARRIVAL - ROOM USED - KEEP\n{RULE}")
    for each, run in zip(clients, runs, strict=True):
        arrival = written(run.succeeded) if run.succeeded else "NONE"
        click.echo(f"{each.dataset} - {arrival} - {run.full}% - {each.keep or 'all'}")
        if run.message:
            click.echo(printable(f"  {run.message}"))
        if each.login and each.time:
            click.echo(f"  Pulled from {each.login}:{each.source} Time: {each.time.text}")
        if running := progress.of(lastrun.id_of("pull", each.dataset)):
            click.echo(f"  {progress_text(running)}")


@client.command()
@dataset_argument
def remove(dataset: str) -> None:
    """Take a client's key away, and stop pulling and pruning. Its backups stay."""
    from lpreserver.server import enrol

    (known,) = _clients(dataset)
    require_root()
    enrol.dismiss(known)
    click.echo(f"{dataset} is no client any more. Nothing was destroyed.")


@client.command()
@optional_dataset
@dry_run_option
def prune(dataset: str | None, dry_run: bool) -> None:
    """Note what has arrived and apply the retention now, as the scheduler does."""
    from lpreserver.server import upkeep

    clients = _clients(dataset)
    require_root()
    for each in clients:
        pruned, warnings = upkeep.tend(each, dry_run=dry_run)
        for name in pruned if dry_run else ():
            click.echo(f"Would prune {name}")
        verb = "Would prune" if dry_run else "Pruned"
        click.echo(f"{verb} {counted(len(pruned), 'snapshot')} in {each.dataset}.")
        echo_warnings(warnings)


@client.command("pull")
@optional_dataset
def pull_now(dataset: str | None) -> None:
    """Fetch now from the client of DATASET, or from every client that is pulled."""
    from lpreserver.server import pull, upkeep

    clients, failures = [each for each in _clients(dataset) if each.login], list[Problem]()
    if not clients:
        raise Problem("There is nothing to pull.", try_next="See: lpreserver help client add")
    require_root()
    for each in clients:
        try:
            said, failed = pull.pull(each)
            click.echo(printable(said) + "\n" if said else "", nl=False)
            failures += failed
            upkeep.tend(each)
        except Problem as problem:
            failures.append(problem)
    finish(failures)


@client.command("accept-key")
@dataset_argument
def accept_key(dataset: str) -> None:
    """For a day, let a client's `zfs change-key` reach its backups.

    All its earlier snapshots then open only with the new passphrase. So ask its owner first.
    """
    from lpreserver.server.append_only import NEW_KEY_UNTIL
    from lpreserver.timing import DAY
    from zfscore import libzfs

    _clients(dataset)
    require_root()
    libzfs.set_properties(dataset, {NEW_KEY_UNTIL: str(int(time.time()) + DAY)})
    click.echo(f"For the next 24 hours, {dataset} accepts a changed encryption key.")


@client.command()
@dataset_argument
@click.argument("moment", metavar="TIME")
@yes_option
@dry_run_option
def rewind(dataset: str, moment: str, yes: bool, dry_run: bool) -> None:
    """After a break-in, take back all that the client has sent or changed since TIME.

    TIME is by this server's clock: '2027-03-31 14:30', or an age such as 2d.
    """
    from lpreserver import log
    from lpreserver.restore.moments import parse_moment, written
    from lpreserver.server import arrivals, upkeep
    from lpreserver.server.rewind import PROPERTIES, apply_rewind, plan_rewind
    from lpreserver.timing import DAY
    from zfscore.locks import locked

    wanted = parse_moment(moment, time.time())
    if (wanted.time or 0) > time.time() + DAY:
        raise Problem(f"{moment} is in the future.")
    require_root()
    with locked(upkeep.lock_of(dataset), f"The upkeep of {dataset}", patience=30):
        tree = upkeep.read_home(dataset, *PROPERTIES)
        if not (marks := arrivals.marks_among(tree[dataset].snapshots)):
            raise Problem(
                f"{dataset} was never a client's.", try_next="See: lpreserver client list"
            )
        plan = plan_rewind(dataset, tree, wanted.pick(marks, dataset))
        lost = [f"{d.name} ({counted(len(d.snapshots), 'snapshot')})" for d in plan.lost_datasets]
        lost += [snapshot.name for snapshot in plan.lost_snapshots if snapshot.dataset != dataset]
        then = written(plan.mark.created)
        click.echo(
            "\n  ".join([f"Going back to {then}, this will be lost:", *(lost or ["nothing"])])
        )
        if dry_run:
            return
        confirm("Rewind?", yes)
        apply_rewind(dataset, plan)
    log.info(f"{dataset} was rewound to {then}")
    click.echo(f"{dataset} is as it was at {then}.")


def _clients(dataset: str | None) -> list["Client"]:
    found = [each for each in load_config().clients if dataset in (None, each.dataset)]
    if not found:
        what = f"{dataset} is no client's dataset." if dataset else "There are no clients."
        raise Problem(what, try_next="See: lpreserver client list")
    return found
