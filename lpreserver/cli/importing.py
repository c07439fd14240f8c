"""`import`."""

from pathlib import Path

import click

from lpreserver.cli.common import load_config
from zfscore.errors import Problem
from zfscore.terminal import dry_run_option, echo_json, finish, json_option, printable, require_root


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@dry_run_option
@json_option
def import_settings(files: tuple[Path, ...], dry_run: bool, as_json: bool) -> None:
    """Take over the settings of sanoid or of PC-BSD's Life Preserver.

    FILES are a sanoid.conf, or the original's crontab and replication file. They stay as they
    are, and so do the settings that are here already.
    """
    from lpreserver import scrubs
    from lpreserver.cli.schedules import warn_if_unserved
    from lpreserver.config.edit import editing
    from lpreserver.config.model import as_written
    from lpreserver.importing import merge
    from zfscore.shell import LOCAL, run

    existing = set(run(LOCAL, "zfs", "list", "-H", "-o", "name").splitlines())
    found = merge.gather(files, existing)
    haul = merge.new_part(found, load_config(), existing)
    if not dry_run:
        require_root()
        with editing() as editor:
            merge.write(haul := merge.new_part(found, editor.config, existing), editor)
        for scrub in haul.scrubs:
            scrubs.take_over(scrub.pool)

    remarks = {"losses": haul.losses, "notes": haul.notes}
    losses = [Problem(f"Not imported: {loss}") for loss in haul.losses]
    if as_json:
        entries = {
            "schedules": [schedule.fields() for schedule in haul.schedules],
            "targets": [route.fields() for route in haul.routes],
            "scrubs": [as_written(scrub) for scrub in haul.scrubs],
        }
        echo_json({"dry_run": dry_run, **entries, "excludes": haul.excludes, **remarks})
        finish(losses)
        return
    lines = [
        *(f"snapshots of {s.dataset}: {s.frequency.text}, keep {s.keep}" for s in haul.schedules),
        *(f"  not of {n}, below {top}" for top, names in haul.excludes.items() for n in names),
        *(f"replication of {r.dataset} to {r.destination}: {r.time.text}" for r in haul.routes),
        *(f"scrubs of {scrub.pool}: {scrub.frequency.text}" for scrub in haul.scrubs),
    ]
    click.echo("\n  ".join(["Would import:" if dry_run else "Imported:", *(lines or ["nothing"])]))
    if haul.notes:
        click.echo(printable("\n  ".join(["Differences:", *haul.notes])))
    if haul.routes:
        click.echo("The targets are untested. Try them with: lpreserver replicate run --dry-run")
    finish(losses)
    if lines and not dry_run:
        click.echo("Now switch off the other tool's jobs, or both will take snapshots.")
        warn_if_unserved()
