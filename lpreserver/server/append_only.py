"""A confined key that can add to its backups, and take nothing away."""

import errno
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from typing import NoReturn

from lpreserver.replication import stamps
from lpreserver.replication.state import FULL_RIGHTS
from lpreserver.replication.targets.base import Delivery
from lpreserver.server import stream_head
from lpreserver.server.arrivals import ABSENT, earlier_key, read_marks
from lpreserver.server.confinement import RECORD_KEY, Changes, ConfinedTarget, refusal
from zfscore import libzfs, lzc
from zfscore.errors import ZfsError
from zfscore.listing import list_tree
from zfscore.names import dataset_of

# On the client's dataset: the Unix time until which a new encryption key is accepted.
NEW_KEY_UNTIL = "lpreserver:new-key-until"


def _forbid(what: str) -> NoReturn:
    raise refusal(what, "This key is append-only. Only the server's admin can do that.")


class AppendOnlyTarget(ConfinedTarget):
    granted = FULL_RIGHTS - {"rename", "promote", "rollback"}

    def rename(self, dataset: str, new_name: str) -> None:
        _forbid(f"rename {dataset}")

    def promote(self, dataset: str) -> None:
        _forbid(f"promote {dataset}")

    def rollback(self, snapshot: str) -> None:
        _forbid(f"roll back to {snapshot}")

    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        _forbid("destroy snapshots")

    def destroy(self, dataset: str) -> None:
        _forbid(f"destroy {dataset}")

    def abort_receive(self, dataset: str) -> None:
        with _alone_with(dataset):
            super().abort_receive(dataset)

    @contextmanager
    def admitted(self, delivery: Delivery, head: bytes | None) -> Iterator[None]:
        dataset = dataset_of(delivery.snapshot)
        with super().admitted(delivery, head), _alone_with(dataset):
            start = stream_head.parse(head or b"")
            if delivery.force or (delivery.properties and lzc.exists(dataset)):
                _forbid(f"overwrite {dataset}")
            if not start or (delivery.origin and not start.is_increment):
                _forbid(f"take {delivery.snapshot} from a stream of an unusual kind")
            if start.key is not None and start.is_increment:
                self._check_key(dataset, delivery.origin, start.key)
            yield

    def _check_key(self, dataset: str, origin: str | None, key: stream_head.Key) -> None:
        """A raw increment replaces the wrapped key of all earlier snapshots, also of a clone's
        origin. So after `zfs change-key` one small stream could lock them for good.
        """
        until = libzfs.get_properties(self.home, [NEW_KEY_UNTIL]).get(NEW_KEY_UNTIL, "")
        if until.isdecimal() and time.time() < int(until):
            return
        if replica := list_tree([dataset], ["origin"], recursive=False).get(dataset):
            origin = replica.snapshots[-1].name if replica.snapshots else replica.origin
        if not origin or stream_head.key_of(origin) != key:
            raise refusal(
                f"replace the encryption key of {dataset}",
                "It was changed on the source, and would apply to every snapshot here. If that "
                f"was you, run on the server: lpreserver client accept-key '{self.home}'",
            )

    def set_properties(self, changes: Changes) -> None:
        with _alone_with(f"{self.home}@properties", patience=60):
            super().set_properties(changes)

    def _vetted(self, changes: Changes) -> Changes:
        newest_mark = cache(lambda: max((m.version.txg for m in read_marks(self.home)), default=0))
        return {
            name: {**properties, **self._earlier_values(name, properties, newest_mark)}
            for name, properties in changes.items()
        }

    def _earlier_values(
        self, name: str, properties: Mapping[str, str], newest_mark: Callable[[], int]
    ) -> dict[str, str]:
        """A restore goes by the stamps and records, so what they were is kept for `rewind`."""
        keys = [key for key in properties if ":" in key and key != stamps.RECORDED]
        if name == self.home or not keys:
            return {}
        old = libzfs.get_own_user_properties(name)
        if any(map(RECORD_KEY.fullmatch, keys)) and ("@" not in name or stamps.RECORD in old):
            dataset = dataset_of(name)
            snapshots = list_tree([dataset], recursive=False)[dataset].snapshots
            if name != (snapshots[-1].name if snapshots else dataset):
                _forbid(f"replace the restore record of {name}")
        # What is younger than every mark goes with any rewind.
        if int(libzfs.get_properties(name, ["createtxg"])["createtxg"]) > newest_mark():
            return {}
        changed = (key for key in keys if old.get(key) != properties[key])
        earlier = {earlier_key(newest_mark(), key): old.get(key, ABSENT) for key in changed}
        return {key: value for key, value in earlier.items() if key not in old}


@contextmanager
def _alone_with(name: str, patience: float = 0) -> Iterator[None]:
    """Keeps a second session from changing what was just checked. An abstract socket needs no
    folder that the account can write, and goes with its process.
    """
    address, deadline = (
        b"\0lpreserver " + sha256(name.encode()).digest(),
        time.monotonic() + patience,
    )
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            try:
                lock.bind(address)
                break
            except OSError:
                if time.monotonic() >= deadline:
                    raise ZfsError(f"Another session is at work on {name}.", errno.EBUSY) from None
                time.sleep(0.05)
        yield
