"""Proving that a backup can be restored here, before any disk is written."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lpreserver.replication.report import Watcher
from lpreserver.replication.targets.link import Link
from lpreserver.restore.backup import Entry
from lpreserver.restore.fetch import fetch
from lpreserver.restore.keys import Keyring, is_locked
from lpreserver.restore.plan import Restoration, plan_fetch
from lpreserver.restore.state import Archive, Incomplete, Member, State
from pc_sysinstall import preflight, storage
from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import Config, Restore
from pc_sysinstall.plan.layout import Layout
from pc_sysinstall.plan.machine import scratch_pool
from pc_sysinstall.restore import connection, plan
from pc_sysinstall.restore.marker import Marker, is_laid_out, read_marker, setting_of
from zfscore import lzc, pools
from zfscore.errors import Problem
from zfscore.partitions import MIB
from zfscore.terminal import counted, size_text

_FEATURES = Path("/sys/module/zfs/features.pool")
_LARGEST_SAMPLE = 32 * MIB


class Job(NamedTuple):
    config: Config
    layout: Layout
    link: Link
    restoration: Restoration
    default: Entry
    keyring: Keyring
    marker: Marker
    size: int
    # The GUID of the pool on which an earlier run was cut.
    unfinished: str | None

    @property
    def is_clone(self) -> bool:
        new, old = self.config.hostname, self.restoration.state.description.hostname
        return bool(new) and new.partition(".")[0].lower() != old.partition(".")[0].lower()

    def describe(self) -> Iterator[str]:
        job, state = self.restoration, self.restoration.state
        if self.unfinished:
            yield f"Resume the restore that was cut on {', '.join(self.layout.disks)}"
        else:
            yield from self.layout.describe()
        amount = f"{counted(len(state.members), 'dataset')}, {size_text(self.size)}"
        yield f"Restore {job.backup.root} as {job.destination}: {state.title}; {amount}"
        yield f"Boot {job.renamed(self.default.name)}"
        if self.is_clone:
            yield f"Make it a new machine, {self.config.hostname}, with its own ids and host keys"
            yield "Remove its replication targets, its keys to them, and root's default SSH keys"
        else:
            yield f"It takes the place of {state.description.hostname}, which must not run too"


def check_restore(config: Config, remarks: Remarks, stack: ExitStack) -> Job:
    spec = config.restore
    assert spec
    _export_unfinished(config.pool)
    layout = preflight.check_disks(config, remarks) if config.disks else Layout()
    if not spec.dataset or (spec.login and not all(spec.login)):
        remarks.raise_errors()

    with preflight.noting(remarks, config.line_of("sshHost")):
        link = stack.enter_context(connection.open_link(spec))
        with preflight.noting(remarks, config.line_of("zfsRemoteDataset")):
            archive = connection.find_archive(link, spec.dataset)
    remarks.raise_errors()
    with preflight.noting(
        remarks, config.line_of("zfsRestoreTime") or config.line_of("zfsRemoteDataset")
    ):
        job = _job(config, spec, layout, link, archive, remarks)
    remarks.raise_errors()
    return job


def _export_unfinished(pool: str) -> None:
    """A restore that was killed has left its pool imported."""
    if lzc.exists(pool) and read_marker(pools.read_pool(pool).properties.get("comment", "")):
        storage.export(pool)


def _job(
    config: Config, spec: Restore, layout: Layout, link: Link, archive: Archive, remarks: Remarks
) -> Job:
    try:
        state = archive.choose(spec.moment, allow_missing=spec.allow_missing)
    except Incomplete as problem:
        problem.try_next = "To take what is there, set zfsAllowMissing=yes."
        raise
    setting, unfinished = setting_of(config, layout), None
    marker = Marker(False, state.guid, setting)
    for found in pools.importable_pools():
        left = read_marker(found.comment) if found.name == config.pool else None
        if left and left.setting == setting and is_laid_out(layout, found.guid):
            # Without a time, newer snapshots are no reason to start again.
            earlier = (
                state
                if spec.moment
                else archive.carried_on(left.guid, allow_missing=spec.allow_missing)
            )
            if earlier and earlier.guid == left.guid:
                state, marker, unfinished = earlier, left, found.guid

    job, pool = plan.restoration(archive.backup, state, config.pool), layout.pools[0]
    job = job._replace(with_history=spec.with_history)
    default = plan.default_environment(state, config.environment)
    notes = list(state.notes)
    if (active := state.description.pool.get("bootfs")) != default.name and not config.environment:
        notes.append(f"{active} is not in the backup at that time, so {default.name} boots.")
    for note in notes:
        remarks.warn(0, note)

    size = plan_fetch(job, {}, {}).size
    if (needed := plan.space_needed(job, size, pool)) > pool.usable_mib * MIB:
        room = size_text(pool.usable_mib * MIB)
        least = plan.space_needed(
            job, plan_fetch(job._replace(with_history=False), {}, {}).size, pool
        )
        less = f"; with zfsHistory=no, {size_text(least)}" * (least < needed)
        remarks.error(
            pool.part.line, f"too small: it holds {room}, and needs {size_text(needed)}{less}"
        )
    known = [path.name.partition(":")[2] for path in _FEATURES.iterdir()]
    options = [*plan.pool_options(job, pool, known), "-o", f"comment={marker}"]
    layout.pools[0] = replace(pool, options=options)

    keyring = Keyring([pool.part.passphrase])
    if any(entry.encryptionroot for entry, _ in state.members):
        # Plain swap would leak what the pool protects.
        layout.swaps.update(dict.fromkeys(layout.swaps, True))
        if default.encryptionroot and not remarks.errors:
            with preflight.noting(remarks, pool.part.line):
                _check_passphrase(job, default, link, keyring)
    elif pool.part.is_encrypted:
        remarks.error(pool.part.line, "the backup is not encrypted, and comes back as it is")
    return Job(config, layout, link, job, default, keyring, marker, size, unfinished)


def _check_passphrase(job: Restoration, default: Entry, link: Link, keyring: Keyring) -> None:
    """Tries it on a small dataset with the same key. If there is none, the restore finds out."""
    if not keyring.secrets and not sys.stdin.isatty():
        raise Problem(
            "the backup is encrypted; use the type ZFS.eli, with encpass on the next line"
        )
    samples = [
        member
        for member in job.state.members
        if member.last
        and member.entry.encryptionroot == default.encryptionroot
        and job.backup.snapshots[member.last.name].referenced <= _LARGEST_SAMPLE
    ]
    if not samples:
        return
    with scratch_pool() as pool:
        sample = Restoration(
            job.backup, _alone(job.state, samples[0]), f"{pool}/sample", lambda _: {}, False
        )
        fetch(sample, link, Watcher(), is_quiet=True)
        keyring.unlock({sample.destination: default.encryptionroot or ""})
        if is_locked(sample.destination):
            raise Problem(
                f"the passphrase does not open {default.encryptionroot}",
                "it is the one that was set at the last replication",
            )


def _alone(state: State, member: Member) -> State:
    return state._replace(top=member.entry.name, members=[member])
