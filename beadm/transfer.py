"""Export and import.

An export is the top dataset's ZFS stream, one line of JSON, and then a stream for each child.
`zfs send -R` will not do: of a clone it sends only the difference from the origin.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from typing import Any

from beadm import marks, records
from beadm.boot.publish import publish
from beadm.create import portable_properties, take_snapshot, unused_label
from beadm.model import Environment, System, check_new_name
from beadm.session import being_imported, exclusive
from zfscore import libzfs, lzc, names
from zfscore.errors import Problem
from zfscore.shell import LOCAL, environment, options, run

_LONGEST_LINE = 1 << 20


def export(system: System, source: Environment, *, verbose: bool) -> None:
    properties = portable_properties(system, source)
    snapshots = take_snapshot(source, unused_label(source), {records.ORIGIN: "yes"})
    try:
        for dataset, snapshot in zip(source.datasets, snapshots, strict=True):
            # Raw, so that an encrypted system stays encrypted.
            _zfs("send", "--raw" if dataset.is_encrypted else "-Lc", *["-v"] * verbose, snapshot)
            if dataset.name == source.dataset:
                manifest = {"format": records.FORMAT_VERSION, "datasets": properties}
                print(json.dumps(manifest), flush=True)
    finally:
        lzc.destroy_snapshots(snapshots)


def import_stream(system: System, name: str, *, verbose: bool) -> list[Problem]:
    """Takes as long as its input does, so it keeps nothing else waiting meanwhile."""
    dataset = check_new_name(system, name)
    with being_imported(name), ExitStack() as undo:
        marked = {"canmount": "noauto", "mountpoint": "/", records.UNFINISHED: "import"}
        _receive(dataset, marked, verbose)
        undo.callback(run, LOCAL, "zfs", "destroy", "-r", dataset)
        for suffix, properties in _read_manifest(dataset).items():
            if suffix:
                _receive(dataset + suffix, properties, verbose)
            elif others := {k: v for k, v in properties.items() if k not in marked}:
                libzfs.set_properties(dataset, others)
        with exclusive(system.container.name) as current:
            imported = current.named(name)
            if system.container.is_encrypted and not all(d.is_encrypted for d in imported.datasets):
                raise Problem(
                    f"Boot environment '{name}' was not imported",
                    "This stream would lie unencrypted in an encrypted system.",
                    "Make it with `beadm export`, or with `zfs send` without -p and -R.",
                )
            marks.stop_self_mounting(current)
            # A stream made with `zfs send -p` brings the marks of its source.
            marks.set_marks(imported, dict.fromkeys(records.OF_ENVIRONMENT, ""))
            undo.pop_all()
            return publish(system.container.name)


def _receive(dataset: str, properties: dict[str, str], verbose: bool) -> None:
    _zfs("receive", "-u", *["-v"] * verbose, *options("-o", properties), dataset)


def _read_manifest(dataset: str) -> dict[str, dict[str, str]]:
    """A plain ZFS stream, such as the original beadm exports, has none."""
    # Unbuffered: what follows the line is for `zfs receive`.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
        line = stream.readline(_LONGEST_LINE)
    if not line:
        return {}
    try:
        manifest: dict[str, Any] = json.loads(line)
        datasets = {
            suffix: {str(key): str(value) for key, value in properties.items()}
            for suffix, properties in manifest["datasets"].items()
        }
        is_below = all(s[:1] in "/" and names.is_dataset(dataset + s) for s in datasets)
        if manifest["format"] == records.FORMAT_VERSION and is_below:
            return datasets
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise Problem("Nothing was imported", "The export is damaged, or was made by a newer beadm.")


def _zfs(*arguments: str) -> None:
    if subprocess.call(["zfs", *arguments], env=environment()):
        raise Problem(f"`zfs {arguments[0]}` failed")
