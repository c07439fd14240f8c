"""The recovery sheet: what a restore will ask, when this machine is no longer there to tell."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lpreserver import lastrun
from lpreserver.config.model import Config, Route, short_host_name
from lpreserver.restore.access import trusted_host_keys
from zfscore import names
from zfscore.listing import list_tree, no_such_dataset
from zfscore.mounts import read_mounts, root_dataset
from zfscore.terminal import size_text


class Sheet(NamedTuple):
    hostname: str
    dataset: str
    target: str
    # The keys of pc-sysinstall that say where the backup is.
    settings: dict[str, str]
    host_keys: list[str]
    holds_system: bool
    # Of the source, with its snapshots. The target may keep more of them.
    size: int
    # Where the key of each encryption root comes from.
    encrypted: dict[str, str]
    last_complete: str | None
    # On each disk.
    swap_mib: int

    def lines(self) -> Iterator[str]:
        yield f"Recovery sheet for {self.dataset} on {self.hostname}. Keep it somewhere else."
        yield ""
        yield f"Backup:         {self.target}"
        yield f"Last complete:  {self.last_complete or 'none yet'}"
        yield f"Size:           {size_text(self.size)}, and more if the target keeps more snapshots"
        yield from (f"Host key:       {fingerprint}" for fingerprint in self.host_keys)
        yield ""
        if user := self.settings.get("sshUser"):
            yield f"You will need the password of {user} on the backup server, or a key for it."
        for dataset, location in self.encrypted.items():
            secret = "passphrase" if location == "prompt" else f"key ({location})"
            yield f"You will need the {secret} of {dataset}. The backup is lost without it."
        if not self.holds_system:
            yield "This backup holds no system. On any machine with ZFS, add the target with"
            yield "`lpreserver replicate add --take-over`, and use `lpreserver replicate restore`."
            return
        yield 'Start the Lifeboat medium and choose "Restore from Life-Preserver backup". Or save'
        yield "these lines with the new disk's name, and run: pc-sysinstall -c FILE"
        yield ""
        yield "installMode=zfsrestore"
        yield "installInteractive=yes"
        yield from (f"{key}={value}" for key, value in self.settings.items())
        yield from ("disk0=DISK", "partition=all", "commitDiskPart")
        yield from [f"disk0-part=SWAP {self.swap_mib} none"] * bool(self.swap_mib)
        yield from ("disk0-part=ZFS 0 /", "commitDiskLabel")


def make_sheet(config: Config, route: Route) -> Sheet:
    scope = config.scope("replication-exclude", route.dataset)
    sizes = ["usedbydataset", "usedbysnapshots", "usedbyrefreservation"]
    tree = list_tree([route.dataset], [*sizes, "encryptionroot", "keylocation"], history=False)
    if route.dataset not in tree:
        raise no_such_dataset(route.dataset)
    selected = [dataset for name, dataset in tree.items() if scope.covers(name)]
    roots = sorted({d.properties["encryptionroot"] for d in selected if d.is_encrypted})
    keys = list_tree(roots, ["keylocation"], recursive=False, history=False)

    settings, fingerprints = {"sshHost": route.host}, []
    if login := route.login:
        fingerprints = list(trusted_host_keys(login))
        settings |= {"sshPort": str(login.port), "sshUser": login.user}
        settings |= {"sshHostKey": fingerprints[-1]} if fingerprints else {}
    settings |= {"zfsRemoteDataset": route.root, "zpoolName": names.pool_of(route.dataset)}
    last = lastrun.load(route.id)
    return Sheet(
        short_host_name(),
        route.dataset,
        route.destination,
        settings,
        fingerprints,
        scope.covers(root_dataset(read_mounts()) or ""),
        sum(int(dataset.properties.get(key, 0)) for dataset in selected for key in sizes),
        {name: dataset.properties["keylocation"] for name, dataset in keys.items()},
        last.complete or None if last else None,
        _swap_mib(),
    )


def _swap_mib() -> int:
    areas = [line.split() for line in Path("/proc/swaps").read_bytes().splitlines()[1:]]
    return max(
        (round(int(kib) / 1024) for name, _, kib, *_ in areas if b"zram" not in name), default=0
    )
