"""Making a restored system a machine of its own."""

import secrets
import shutil
from pathlib import Path

from pc_sysinstall.system import identity
from pc_sysinstall.target import Target
from zfscore import lzc, mounts, names
from zfscore.errors import Problem
from zfscore.listing import list_tree
from zfscore.shell import LOCAL, run

# All that lpreserver offers to a backup server.
_KEYS = ("etc/lpreserver/id_*", *(f"root/.ssh/id_{kind}*" for kind in ("ed25519", "ecdsa", "rsa")))
KEY_FOLDERS = ("etc/lpreserver", "root/.ssh")


class Clone:
    """The same new identity for every environment. `scratch` keeps its host keys meanwhile."""

    def __init__(self, hostname: str, scratch: Path) -> None:
        self._hostname, self._machine_id = hostname, secrets.token_hex(16)
        self._host_keys = scratch / "etc/ssh"
        self._host_keys.mkdir(parents=True)
        run(LOCAL, "ssh-keygen", "-A", "-f", str(scratch))

    def imprint(self, target: Target) -> None:
        had_keys = any(target.root.glob("etc/ssh/ssh_host_*"))
        identity.become(target, self._hostname, self._machine_id)
        if had_keys or (target.root / "usr/sbin/sshd").exists():
            for key in self._host_keys.iterdir():
                shutil.copy2(key, target.root / "etc/ssh")


def forget_keys(target: Target, container: str) -> list[Problem]:
    """In what is mounted now. Snapshots that may have them go too. Returns warnings."""
    table = {Path(mount.path): mount.source for mount in mounts.read_mounts()}
    holders = set()
    for folder in (target.root / name for name in KEY_FOLDERS):
        dataset = next(table[above] for above in (folder, *folder.parents) if above in table)
        # An environment's own folder is empty where a shared dataset is mounted over it.
        has_keys = any(p.parent == folder for pattern in _KEYS for p in target.root.glob(pattern))
        if has_keys or not names.is_within(dataset, container):
            holders.add(dataset)
    # First, so that a run that is cut here still finds the keys, and so the snapshots.
    history = list_tree(sorted(holders), recursive=False).values()
    kept = lzc.destroy_snapshots(s.name for dataset in history for s in dataset.snapshots)
    target.remove(*_KEYS)
    return [
        Problem(
            f"{name} may hold the original's key to its backup, and stays as it has a clone.",
            try_next="Take that key out of authorized_keys on the backup server.",
        )
        for name in kept
    ]
