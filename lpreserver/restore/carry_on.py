"""Letting a restored machine's schedules and replication carry on."""

from collections.abc import Callable
from pathlib import Path

import tomlkit

from lpreserver.config import read
from lpreserver.config.edit import Editor
from lpreserver.config.model import FILE
from lpreserver.replication.marks import Marks
from lpreserver.replication.observe import observe_source
from lpreserver.restore.plan import Restoration
from zfscore.files import replace_file
from zfscore.model import Dataset
from zfscore.names import pool_of


def carry_on(
    root: Path, job: Restoration, renamed: Callable[[str], str], *, keeps_targets: bool
) -> None:
    """`root` is the restored system, with its settings mounted."""
    file = root / FILE.relative_to("/")
    if not file.exists():
        return
    editor = Editor(before := file.read_text(encoding="utf-8-sig"))
    editor.rename_datasets(renamed)
    pool = pool_of(job.destination)
    if all(renamed(scrub.pool) != pool for scrub in editor.config.scrubs):
        editor.put_scrub(read.parse_scrub({"pool": pool}))
    if not keeps_targets:
        editor.remove_routes()
    config = read.parse(text := tomlkit.dumps(editor.document))
    if text != before:
        replace_file(file, text)

    # Without bookmarks, the first pruning could take the base of the next increment. A replica
    # that is further ahead gets none, so that its next run stops instead.
    newest = {replica.snapshots[-1] for replica in job.backup.tree.values() if replica.snapshots}
    bases = {
        job.renamed(e.name): last.guid for e, last in job.state.members if last and last in newest
    }
    for route in config.routes:
        if (route.root, route.dataset) == (job.backup.root, job.destination):
            source = observe_source(route, config.scope("replication-exclude", route.dataset))
            snapshots = (s for dataset in source.tree.values() for s in dataset.snapshots)
            found = {s.dataset: s for s in snapshots if bases.get(s.dataset) == s.guid}
            Marks(source, Dataset(route.remote, job.backup.container_guid)).keep_only(found, [], ())
