"""A pool on this machine. The agent is this class at the far end of an SSH session."""

import errno
import grp
import os
import pwd
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from lpreserver.replication.stream import Stream, wide_pipe
from lpreserver.replication.targets.base import Delivery, Shipment, properties_file_name
from lpreserver.replication.targets.commands import CommandTarget
from zfscore import libzfs, lzc
from zfscore.errors import ZfsError, why_kept
from zfscore.files import replace_file
from zfscore.model import ResumePoint
from zfscore.shell import LOCAL
from zfscore.threads import Background, in_parallel


class LocalTarget(CommandTarget):
    transport = "local"

    def __init__(self) -> None:
        account = pwd.getpwuid(os.geteuid())
        self.shell = LOCAL
        self.user = account.pw_name
        self.groups = " ".join(map(_group_name, {os.getegid(), *os.getgroups()}))
        self.is_root = account.pw_uid == 0
        self._home = Path(account.pw_dir)

    def receive(self, delivery: Delivery, stream: Stream) -> None:
        if stream.is_small:
            self.receive_spooled(delivery, spool(stream.pour))
        else:
            self.receive_fed(delivery, stream.pour)

    def admitted(self, delivery: Delivery, head: bytes | None) -> AbstractContextManager[None]:
        """The agent receives a stream inside this. `head` is its start, if that was read."""
        return nullcontext()

    def receive_from(self, delivery: Delivery, fd: int) -> None:
        properties = libzfs.for_kernel(delivery.properties)
        lzc.receive(delivery.snapshot, fd, delivery.origin, properties, delivery.force)

    def receive_spooled(self, delivery: Delivery, fd: int) -> None:
        """Like `receive_from`, but closes `fd`."""
        try:
            self.receive_from(delivery, fd)
        finally:
            os.close(fd)

    def receive_fed(self, delivery: Delivery, feed: Callable[[int], None]) -> None:
        _piped(feed, lambda fd: self.receive_from(delivery, fd))

    def send(self, shipment: Shipment, receive: Callable[[int], None]) -> None:
        snapshot, base, flags, token = shipment
        position = libzfs.decode_resume_token(token) if token else None
        _piped(lambda fd: lzc.send(snapshot, base, fd, flags, position), receive)

    def send_to(self, fd: int, snapshot: str, base: str | None, flags: int, *at: int) -> None:
        """`at` is the object and the offset to start from."""
        lzc.send(snapshot, base, fd, flags, ResumePoint(0, 0, at[0], at[1], 0, flags))

    def set_properties(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        in_parallel(lambda name: libzfs.set_properties(name, changes[name]), list(changes), 16)

    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        return {name: why_kept(code) for name, code in lzc.destroy_snapshots(snapshots).items()}

    def write_properties_file(self, root: str, text: str) -> None:
        if os.access(self._home, os.W_OK):
            replace_file(self._home / properties_file_name(root), text, mode=0o600)


def _piped(feed: Callable[[int], None], receive: Callable[[int], None]) -> None:
    reading, writing = wide_pipe()

    def receive_and_close() -> None:
        try:
            receive(reading)
        finally:
            os.close(reading)

    receiver = Background(receive_and_close)
    try:
        feed(writing)
    except (BrokenPipeError, ZfsError) as error:
        # If the receive has stopped early, its own error says why.
        if isinstance(error, ZfsError) and error.code not in (errno.EPIPE, errno.EINTR):
            raise
    finally:
        os.close(writing)
        receiver.wait()
    receiver.result()


def spool(feed: Callable[[int], None]) -> int:
    """A file in memory that holds what `feed` wrote, ready to be read."""
    fd = os.memfd_create("stream")
    try:
        feed(fd)
    except BaseException:
        os.close(fd)
        raise
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def _group_name(gid: int) -> str:
    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return str(gid)
