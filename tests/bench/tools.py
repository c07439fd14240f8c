"""The contestants in replication. Each copies every snapshot of the tree, resumably."""

import os
import shutil

from rig import sh

OURS = ("agent", "plain", "local")
PEERS = ("bzfs", "syncoid", "zfs-autobackup")
# What its manual offers for speed, short of giving up resuming or bookmarks.
_BZFS = (
    "--recursive --no-privilege-elevation --quiet --cache-snapshots --no-estimate-send-size "
    f"--threads {max(8, os.cpu_count())} --create-bookmarks=hourly "
    "--pv-program=- --mbuffer-program=- --ps-program=-"
)
_SYNCOID = (
    "--recursive --no-privilege-elevation --quiet --no-sync-snap --create-bookmark "
    "--no-command-checks --sendoptions=Lc --recvoptions=u"
)
_AUTOBACKUP = (
    "--no-snapshot --other-snapshots --no-thinning --no-holds --no-progress --allow-empty "
    "--zfs-compressed --strip-path 1 --exclude-received"
)


def installed(tools):
    return [tool for tool in tools if tool not in PEERS or shutil.which(tool)]


def replica(rig, tool):
    return f"{rig.target}/{tool}"


def prepare(rig, tool):
    add = f"lpreserver replicate add --name {tool}"
    if tool == "local":
        sh(f"{add} --local {rig.top} {rig.target} manual")
    elif tool in OURS:
        sh(f"{add} --transport {tool} localhost {rig.account} 22 {rig.top} {rig.target} manual")
    elif tool == "zfs-autobackup":
        # It can only receive below a dataset that exists, so it leaves the top one's name alone.
        sh(f"zfs set autobackup:bench=true {rig.top}; zfs create {replica(rig, tool)}")
        sharing = f"ControlMaster auto\nControlPath {rig.folder}/socket\nControlPersist 60\n"
        (rig.folder / "ssh_config").write_text(sharing)


def command(rig, tool, *, since, until, is_compressible):
    """`since` and `until` are for the pipe, which plans nothing. Only a stream that is not
    compressed already is compressed on the wire.
    """
    login, place = f"{rig.account}@localhost", replica(rig, tool)
    if tool in OURS:
        return f"lpreserver replicate run {rig.top} {place}"
    if tool == "bzfs":
        wire = f"--compression-program={'lz4' if is_compressible else '-'}"
        return f"bzfs {rig.top} {login}:{place} {_BZFS} {wire} --log-dir {rig.folder}/bzfs-logs"
    if tool == "syncoid":
        wire = f"--compress={'lz4' if is_compressible else 'none'}"
        return f"syncoid {_SYNCOID} {wire} {rig.top} {login}:{place}"
    if tool == "zfs-autobackup":
        way = f"--ssh-target {login} --ssh-config {rig.folder}/ssh_config"
        wire = "--compress lz4" if is_compressible else ""
        return f"zfs-autobackup {_AUTOBACKUP} {way} {wire} bench {place}"
    base = f"-I @{since}" if since else ""
    return f"zfs send -LcR {base} {rig.top}@{until} | ssh {login} zfs receive -u {place}"


def catch_up(rig, tool):
    """Completes the replica of a peer that was cut off, so that it can enter the next case."""
    place = replica(rig, tool)
    container, _, name = (f"{place}/data" if tool == "zfs-autobackup" else place).rpartition("/")
    sh(
        f"""
        lpreserver replicate add --local --name {name} {rig.top} {container} manual
        lpreserver replicate run {rig.top} {container}/{name}
        lpreserver replicate remove {rig.top} {container}/{name}
        """
    )
