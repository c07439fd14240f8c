"""The commands other than replication, on a pool with 500 datasets and 10,000 snapshots."""

import shutil
import sys
import time
from pathlib import Path

from rig import sh, write_random
from table import Case, rotated

from lpreserver.retention import stamped
from zfscore import lzc

_DATASETS, _SNAPSHOTS = 500, 20
_CLICK = f"{sys.executable} -c 'import click'"
# A quick command's time is mostly noise, unless it is run often.
_QUICK_ROUNDS = 3
# After so long, sanoid's next snapshot is due and its oldest has expired.
_SANOID_SECONDS = 80


def _take(rig, chance, label_at):
    """Hourly snapshots up to two hours ago, with a change to one file before each."""
    for hours in range(_SNAPSHOTS + 1, 1, -1):
        write_random(rig.folder / rig.top / "file", 10_000, chance)
        label = label_at(time.time() - hours * 3600)
        lzc.snapshot([f"{name}@{label}" for name in rig.datasets], {})


def _labels(rig):
    names = sh(f"zfs list -Hr -t snapshot -o name {rig.top}").split()
    if len(names) != _DATASETS * _SNAPSHOTS:
        raise SystemExit(f"{len(names)} snapshots are left")
    return set(names)


def _job(rig, meter, case, tool, command):
    before = _labels(rig)
    cost, _ = meter.measure(command, rig.source)
    if len(_labels(rig) - before) != _DATASETS:
        raise SystemExit(f"{tool} did not snapshot every dataset")
    case.add(tool, cost)


def _sanoid(rig, meter, case):
    """It gets the same snapshots, under its own names. It goes by their true age, so no hourly
    one could be due or expired; its `frequently` is, with a period of seconds.
    """
    labels = sh(f"zfs list -H -t snapshot -o name {rig.top}").split()
    for number, name in enumerate(labels):
        sh(f"zfs rename -r {name} @autosnap_2020-01-01_00:{number:02}:00_frequently")
    folder = rig.folder / "sanoid"
    folder.mkdir()
    shutil.copy("/usr/share/sanoid/sanoid.defaults.conf", folder)
    (folder / "sanoid.conf").write_text(
        f"[{rig.top}]\nrecursive = zfs\nfrequent_period = 0.0625\n"
        # It counts them before it takes the new one.
        f"frequently = {_SNAPSHOTS - 1}\n"
        + "".join(f"{tier} = 0\n" for tier in ("hourly", "daily", "weekly", "monthly", "yearly"))
    )
    newest = int(sh(f"zfs list -Hp -t snapshot -o creation {rig.top}").split()[-1])
    time.sleep(max(0, newest + _SANOID_SECONDS - time.time()))
    places = " ".join(f"--{kind}={folder}" for kind in ("configdir", "cache-dir", "run-dir"))
    _job(rig, meter, case, "sanoid", f"sanoid --cron {places}")


def _questions(rig):
    """Each command, and the one `zfs list` that holds its answer."""
    snapshots = f"zfs list -Hp -d 1 -t snapshot {rig.top} -o name,creation"
    newest = f"zfs list -Hp -d 1 -t snapshot,bookmark {rig.top} -o name,guid,creation"
    container = f"{rig.source}/ROOT"
    return {
        "lpreserver status": newest,
        # Whatever ails this machine's other pools makes it fail, but it must have an answer.
        "lpreserver check > /run/lifeboat/said || [[ $(< /run/lifeboat/said) = [WC]* ]]": newest,
        f"lpreserver listsnap {rig.top}": f"{snapshots},used,lpreserver:comment",
        f"lpreserver versions {rig.folder / rig.top}/file": f"{snapshots},written",
        f"beadm -r {container} list": f"zfs list -Hpr {container} -o name,used,origin,creation",
        "lpreserver --help": "",
        "beadm --help": "",
        "_LPRESERVER_COMPLETE=bash_complete COMP_WORDS=lpreserver COMP_CWORD=1 lpreserver": "",
    }


def _title(rig, command):
    if "COMPLETE" in command:
        return "completion"
    words = [
        word
        for word in command.partition(">")[0].split()
        if rig.source not in word and word != "-r"
    ]
    return f"`{' '.join(words)}`"


def reading(rig, meter, options):
    environment, clone = (
        f"{rig.source}/ROOT/default",
        "zfs clone -o canmount=noauto -o mountpoint=/",
    )
    sh(
        f"""
        zfs create -o mountpoint=none {rig.source}/ROOT
        zfs create -o canmount=noauto -o mountpoint=/ {environment}
        for name in a b; do
            zfs snapshot {environment}@$name; {clone} {environment}@$name {rig.source}/ROOT/$name
        done
        """
    )
    for command, listing in _questions(rig).items():
        case = Case(_title(rig, command), ("floor",))
        contestants = {"ours": command, "floor": f"{listing}\n{_CLICK}"}
        for turn in range(options.rounds * _QUICK_ROUNDS):
            for tool in rotated(list(contestants), turn):
                case.add(tool, meter.measure(contestants[tool], rig.source)[0])
        yield case


def run(rig, meter, chance, options):
    rig.new_source(_DATASETS, chance)
    rig.new_target()
    _take(rig, chance, lambda moment: stamped("auto", moment))
    sh(f"lpreserver cronsnap {rig.top} start hourly {_SNAPSHOTS}")
    sh(f"lpreserver replicate add --local {rig.top} {rig.target} manual")
    pruning = Case("snapshot and prune", ("sanoid",))
    for _ in range(options.rounds):
        _job(rig, meter, pruning, "lpreserver", f"lpreserver mksnap {rig.top}")
    cases = [pruning, *reading(rig, meter, options)]
    if "syncoid" in options.tools and Path("/usr/share/sanoid").exists():
        _sanoid(rig, meter, pruning)
    return cases
