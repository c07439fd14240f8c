"""The target operations that are rare or only read, and so are `zfs` commands everywhere."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from lpreserver.replication import stamps
from lpreserver.replication.targets.base import Inventory, Listing, Target
from zfscore import delegation, lzc, pools
from zfscore.listing import datasets_command, listed, versions_command
from zfscore.names import leaf_of, parent_of
from zfscore.shell import Command, Shell, options, run

_ENCRYPTION = ["encryptionroot", "keystatus"]
_SPACE = ["used", "available"]
_CONTAINER = ["type", "readonly", "volmode", "mountpoint", *_SPACE, *_ENCRYPTION]
_CONTAINER += [stamps.OWNER, stamps.KEPT_DAYS]
_REPLICA = ["type", "origin", "written", "receive_resume_token", *_SPACE, *_ENCRYPTION]
_STAMPS = [stamps.OWNER, stamps.STAMP, stamps.SOURCE_NAME, stamps.RECORDED, stamps.ADOPTED]
_STAMPS += [stamps.CONTINUED]
_RESTORED = ["type", "origin", *_ENCRYPTION, stamps.RECORD, *_STAMPS[:3]]
_RESTORE_POINTS = f"name,guid,createtxg,creation,written,referenced,{stamps.RECORD}"
# So many of the longest names fit in any system's command line.
_PER_COMMAND = 250
_SEND_OPTIONS = {lzc.LARGE_BLOCKS: "-L", lzc.COMPRESSED: "-c", lzc.RAW: "-w"}
# Some releases cannot send to /dev/null itself, and sh reports only the end of a pipe.
_DISCARDING = 'exit $({ { "$@"; echo $? >&3; } | cat > /dev/null; } 3>&1)'


class CommandTarget(Target):
    shell: Shell
    # Who is logged in: the output of `id -un` and `id -Gn`, and whether the uid is 0.
    user: str
    groups: str
    is_root: bool

    def listing(self, root: str, only: Sequence[str] = ()) -> Listing:
        container, tops = parent_of(root), [root, stamps.staging(root)]
        claim = stamps.claim_key(leaf_of(root))
        parts = [only[start : start + _PER_COMMAND] for start in range(0, len(only), _PER_COMMAND)]
        commands: list[Command] = [
            datasets_command([container], [*_CONTAINER, claim], recursive=False),
            datasets_command(tops, [*_REPLICA, *_STAMPS], recursive=not only),
            *(versions_command(part or tops, recursive=not part) for part in parts or [()]),
        ]
        count, asks_rights = len(commands), not (self.is_root or only)
        if asks_rights:
            commands.append(["zfs", "allow", container])
        outcomes = self.shell.run_all(commands)
        found, datasets, *versions = map(listed, commands[:count], outcomes)
        allowed = outcomes[-1].checked(commands[-1]) + "\n" if asks_rights and found else ""
        return Listing(found, datasets, "".join(versions), self.user, self.groups, allowed)

    def inventory(self, root: str) -> Inventory:
        tops = [root, stamps.staging(root)]
        commands: list[Command] = [
            datasets_command([parent_of(root) or root], [], recursive=False),
            datasets_command(tops, _RESTORED),
            ["zfs", "list", "-Hpr", "-t", "snapshot", "-o", _RESTORE_POINTS, *tops],
            ["zfs", "allow", root],
        ]
        *outcomes, allowed = self.shell.run_all(commands)
        container, datasets, snapshots = map(listed, commands, outcomes)
        rights = delegation.rights_below(root, allowed.output, self.user, self.groups.split())
        barred = "" if self.is_root or "send" in rights else self.user
        return Inventory(container, datasets, snapshots, barred)

    def replicas(self) -> list[str]:
        found = self._zfs(
            *("get", "-H", "-t", "filesystem,volume", "-s", "local,received", "-o", "name"),
            stamps.OWNER,
        )
        return sorted({name.removesuffix(stamps.staging("")) for name in found.splitlines()})

    def read_back(self, snapshots: Sequence[str], flags: int) -> dict[str, str]:
        commands = [
            ["sh", "-c", _DISCARDING, "sh", *send_command(snapshot or "", base, flags)]
            for base, snapshot in pairwise([None, *snapshots])
        ]
        outcomes = zip(snapshots, self.shell.run_all(commands), strict=True)
        return {name: " ".join(done.errors.split()) for name, done in outcomes if done.status}

    def pool_properties(self, pool: str) -> str:
        return run(self.shell, *pools.properties_command(pool))

    def read_values(self, name: str, keys: Sequence[str]) -> list[str]:
        return self._zfs("get", "-Hp", "-o", "value", ",".join(keys), name).splitlines()

    def abort_receive(self, dataset: str) -> None:
        self._zfs("receive", "-A", dataset)

    def create(self, dataset: str, properties: Mapping[str, str]) -> None:
        self._zfs("create", "-u", *options("-o", properties), dataset)

    def clear_property(self, dataset: str, key: str) -> None:
        self._zfs("inherit", key, dataset)

    def rename(self, dataset: str, new_name: str) -> None:
        self._zfs("rename", dataset, new_name)

    def promote(self, dataset: str) -> None:
        self._zfs("promote", dataset)

    def rollback(self, snapshot: str) -> None:
        self._zfs("rollback", "-r", snapshot)

    def destroy(self, dataset: str) -> None:
        self._zfs("destroy", dataset)

    def _zfs(self, *arguments: str) -> str:
        return run(self.shell, "zfs", *arguments)


def send_command(snapshot: str, base: str | None, flags: int) -> Command:
    chosen = [option for flag, option in _SEND_OPTIONS.items() if flags & flag]
    return ["zfs", "send", *chosen, *(["-i", base] if base else []), snapshot]
