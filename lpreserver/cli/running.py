"""`run-due` and `daemon`, which run the jobs."""

import click

from lpreserver.cli.common import load_config
from zfscore.terminal import echo_problem, echo_warnings, require_root


@click.command()
@click.option("--quiet", is_flag=True, help="Print only what could not be mailed.")
def run_due(quiet: bool) -> None:
    """Run the jobs that are due or were missed, then the health check; cron calls this.

    It also regenerates the cron file from the settings. While the daemon runs, it does nothing.
    """
    from lpreserver.scheduler import service

    require_root()
    if service.is_running():
        click.echo("" if quiet else "The daemon is running, and sees to the jobs.\n", nl=False)
        return

    from lpreserver.cli.reports import echo_lines
    from lpreserver.scheduler import jobs, once, settings

    config, mistake = settings.load()
    if mistake and not quiet:
        echo_problem(mistake)
    level, has_failed = config.settings.emailopts, bool(mistake)
    for job, result in once.run_due(config):
        has_failed |= bool(result.failures)
        if not quiet or isinstance(job, jobs.Health):
            echo_lines(result.lines if level == "ALL" else ())
            echo_warnings(result.warnings if level != "ERRORS" else ())
            for failure in result.failures:
                echo_problem(failure)
    raise click.exceptions.Exit(int(has_failed))


@click.command()
@click.option("--install", is_flag=True, help="Set it up as a systemd service, and start that.")
@click.option("--uninstall", is_flag=True, help="Stop and remove the service; cron takes over.")
def daemon(install: bool, uninstall: bool) -> None:
    """Run the jobs in place of cron, with quick retries, intervals of seconds and USB disks."""
    from lpreserver.scheduler import service

    if install and uninstall:
        raise click.UsageError("Choose either --install or --uninstall.")
    require_root()
    if uninstall:
        service.uninstall()
        click.echo("The service is removed. cron runs the jobs.")
    elif install:
        load_config()
        service.install()
        click.echo("The service lpreserver is running, and starts at boot.")
    else:
        from lpreserver.scheduler.daemon import run

        run()
