"""Carrying out a restore. Until its last step, running it again carries on."""

from lpreserver.cli.reports import TerminalWatcher
from lpreserver.restore import settle
from lpreserver.restore.fetch import fetch
from lpreserver.restore.keys import is_locked
from pc_sysinstall import storage
from pc_sysinstall.log import Log
from pc_sysinstall.restore.check import Job
from pc_sysinstall.restore.refit import Refit
from zfscore import libzfs, lzc, names
from zfscore.errors import Problem
from zfscore.shell import LOCAL, attempt, run


def restore(job: Job, log: Log) -> str:
    """Returns what the user must know before the first boot."""
    pool = job.config.pool
    with storage.mount_point() as root:
        if job.unfinished:
            opening = storage.reopened(job.layout, job.unfinished, root)
        else:
            log.step("Partitioning the disks and creating the pool")
            opening = storage.created(job.layout, job.config.ashift, root)
        with opening as made:
            try:
                _bring_data(job, log)
                advice = Refit(job, made, log).run()
            except Problem as problem:
                problem.try_next += "\nThe disks cannot boot yet. Run the same restore to carry on."
                problem.try_next = problem.try_next.strip()
                raise
            old = job.restoration.state.description.pool["properties"]
            run(LOCAL, "zpool", "set", f"comment={old.get('comment', '')}", pool)
    return advice


def _bring_data(job: Job, log: Log) -> None:
    restoration, pool = job.restoration, job.config.pool
    default = restoration.renamed(job.default.name)
    if not job.marker.has_data:
        # `zpool create` has mounted it, unless its properties forbid that.
        attempt(["zfs", "unmount", pool])
        for parent in reversed(list(names.upwards(restoration.destination))[1:-1]):
            if not lzc.exists(parent):
                run(LOCAL, "zfs", "create", "-u", "-o", "canmount=off", parent)
        log.step("Receiving the datasets")
        places = fetch(
            restoration, job.link, TerminalWatcher(), is_quiet=job.config.is_quiet
        ).places
        log.step("Restoring their relations, keys and properties")
        for warning in settle.settle(restoration, places, job.keyring):
            log.warn(str(warning))
    settle.unlock(restoration, job.keyring)
    if is_locked(default):
        root = libzfs.get_properties(default, ["encryptionroot"])["encryptionroot"]
        job.keyring.unlock({root: root})
    if is_locked(default):
        raise Problem(f"The passphrase does not open {job.default.encryptionroot}")
    run(LOCAL, "zpool", "set", f"comment={job.marker._replace(has_data=True)}", pool)
