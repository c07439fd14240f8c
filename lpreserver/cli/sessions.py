"""`agent` and `offer`, which another machine starts over SSH."""

import click

from lpreserver.cli.common import dataset_argument, dataset_name, load_config
from zfscore.terminal import echo_warnings, finish, require_root


@click.command()
@click.option("--root", metavar="DATASET", callback=dataset_name, help="Reach only below this.")
@click.option("--append-only", is_flag=True, help="Refuse to destroy or replace anything.")
def agent(root: str | None, append_only: bool) -> None:
    """Receive backups. With --root, it is for a forced command in authorized_keys."""
    from lpreserver.replication.targets import agent_server, protocol
    from lpreserver.server.append_only import AppendOnlyTarget
    from lpreserver.server.confinement import ConfinedTarget

    if not root:
        raise click.UsageError("--append-only needs --root.")
    target = AppendOnlyTarget(root) if append_only else ConfinedTarget(root)
    mode = protocol.APPEND_ONLY if append_only else protocol.CONFINED
    raise click.exceptions.Exit(agent_server.main(target, [mode, root, target.guid]))


@click.command()
@dataset_argument
@click.option("--to", required=True, metavar="NAME", help="Tells several such servers apart.")
def offer(dataset: str, to: str) -> None:
    """Send DATASET to a server that pulls. It is for a forced command in authorized_keys."""
    from lpreserver.replication.offer import offer as serve
    from lpreserver.summaries import replication_lines

    require_root()
    report = serve(load_config(), dataset, to)
    # Standard output is the server's agent's.
    if not report.failures:
        click.echo(list(replication_lines(report))[-1], err=True)
    echo_warnings(report.warnings)
    finish(report.failures)
