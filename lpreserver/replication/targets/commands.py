"""The target operations that are rare or only read, and so are `zfs` commands everywhere."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

from lpreserver.replication import stamps
from lpreserver.replication.targets.base import Listing, Shipment, Target
from zfscore import pools
from zfscore.listing import datasets_command, listed, versions_command
from zfscore.names import leaf_of, parent_of
from zfscore.shell import Command, Shell, run

_ENCRYPTION = ["encryptionroot", "keystatus"]
_CONTAINER = ["type", "readonly", "volmode", "mountpoint", *_ENCRYPTION, stamps.OWNER]
_REPLICA = ["type", "origin", "written", "used", "receive_resume_token", *_ENCRYPTION]
_STAMPS = [stamps.OWNER, stamps.STAMP, stamps.SOURCE_NAME, stamps.RECORDED, stamps.ADOPTED]


class CommandTarget(Target):
    shell: Shell
    # Who is logged in: the output of `id -un` and `id -Gn`, and whether the uid is 0.
    user: str
    groups: str
    is_root: bool

    def listing(self, root: str) -> Listing:
        container, tops = parent_of(root), [root, stamps.staging(root)]
        claim = stamps.claim_key(leaf_of(root))
        commands: list[Command] = [
            datasets_command([container], [*_CONTAINER, claim], recursive=False),
            datasets_command(tops, [*_REPLICA, *_STAMPS]),
            versions_command(tops),
        ]
        if not self.is_root:
            commands.append(["zfs", "allow", container])
        outcomes = self.shell.run_all(commands)
        found, datasets, versions = map(listed, commands[:3], outcomes)
        delegation = "" if self.is_root or not found else outcomes[3].checked(commands[3]) + "\n"
        return Listing(found, datasets, versions, self.user, self.groups, delegation)

    @abstractmethod
    def send(self, shipment: Shipment, receive: Callable[[int], None]) -> None:
        """`receive` gets a descriptor, from which it must read exactly one stream."""

    def pool_properties(self, pool: str) -> str:
        return run(self.shell, *pools.properties_command(pool))

    def read_values(self, name: str, keys: Sequence[str]) -> list[str]:
        return self._zfs("get", "-Hp", "-o", "value", ",".join(keys), name).splitlines()

    def abort_receive(self, dataset: str) -> None:
        self._zfs("receive", "-A", dataset)

    def create(self, dataset: str, properties: Mapping[str, str]) -> None:
        self._zfs("create", "-u", *property_options(properties), dataset)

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


def property_options(properties: Mapping[str, str]) -> list[str]:
    return [word for key, value in properties.items() for word in ("-o", f"{key}={value}")]
