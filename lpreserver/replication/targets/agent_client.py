"""A target that runs `lpreserver agent`.

One session carries all requests and, side by side, the small streams. Each large stream has a
connection to itself, so that it holds nothing up, unless there is nothing else.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from queue import SimpleQueue
from threading import Lock
from typing import IO, Any, Protocol

from lpreserver.replication.stream import Stream, write_all
from lpreserver.replication.targets import protocol
from lpreserver.replication.targets.base import (
    Delivery,
    Inventory,
    LinkLost,
    Listing,
    Shipment,
    Target,
)
from lpreserver.replication.targets.protocol import Malformed
from lpreserver.replication.targets.ssh import Lanes, Session
from zfscore import libzfs
from zfscore.errors import Problem, ZfsError
from zfscore.threads import Background

SCRIPT = "exec lpreserver agent"
_SNAPSHOTS_PER_REQUEST = 10_000
_RECORDS_PER_REQUEST = 32


class Line(Protocol):
    """What leads to an agent: an SSH session, or this process's own input and output."""

    greeting: list[str]
    input: int
    output: IO[bytes]

    def lost(self) -> LinkLost: ...

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


class _Answered(Exception):
    """The agent has refused a stream, so the rest of it need not be sent."""


class Connection:
    """Sends requests from any thread, and hands each reply to the thread that waits for it."""

    def __init__(self, session: Line) -> None:
        self.reusable = True
        self._session = session
        self._numbers = count()
        self._waiting: dict[int, SimpleQueue[dict[str, Any] | Problem]] = {}
        self._failure: Problem | None = None
        self._sending = Lock()
        self._reader = Background(self._read_replies)

    def call(self, operation: str, arguments: Sequence[object], **hints: object) -> Any:
        return self._exchange(operation, arguments, lambda _: None, **hints)

    def receive_bare(self, delivery: Delivery, stream: Stream) -> None:
        # After a failure, part of the stream may lie unread.
        self.reusable = False
        self._exchange("receive", delivery, lambda _: stream.pour(self._session.input), body="bare")
        self.reusable = True

    def receive_framed(self, delivery: Delivery, stream: Stream) -> None:
        lz4, unread = stream.compressible, list[ZfsError]()
        encode = protocol.compressed_frame if lz4 else protocol.frame

        def pour(is_answered: Callable[[], bool]) -> None:
            def frame(chunk: bytes) -> bytes:
                if is_answered():
                    raise _Answered
                return encode(chunk)

            try:
                with suppress(_Answered):
                    stream.pour(self._session.input, frame)
            except ZfsError as problem:
                unread.append(problem)
            except LinkLost:
                self.interrupt()
                raise
            write_all(self._session.input, protocol.END_OF_BODY)

        body = "small" if stream.is_small else "framed"
        try:
            self._exchange("receive", delivery, pour, body=body, lz4=lz4)
        except ZfsError as problem:
            # An agent of the first release ends its session after a failed large stream.
            self.reusable = False
            raise unread[0] if unread else problem from None

    def _exchange(
        self,
        operation: str,
        arguments: Sequence[object],
        pour: Callable[[Callable[[], bool]], None],
        **framing: object,
    ) -> Any:
        number = next(self._numbers)
        request = protocol.message(id=number, op=operation, args=arguments, **framing)
        if len(request) > protocol.MAX_REQUEST:
            raise Problem(f"A request to the agent ({operation}) is larger than 16 MiB.")
        mailbox = self._waiting[number] = SimpleQueue()
        if self._failure:
            raise self._failure
        # A reply, or the lack of one, says why the far side stopped reading.
        with self._sending, suppress(BrokenPipeError):
            write_all(self._session.input, request)
            pour(lambda: not mailbox.empty())

        reply = mailbox.get()
        if isinstance(reply, Problem):
            raise reply
        if protocol.is_error(reply.get("error")):
            what, why, code = reply["error"]
            raise ZfsError(what, code, why)
        if "result" not in reply or not protocol.OPERATIONS[operation][1](reply["result"]):
            raise Malformed(f"The reply to {operation} has the wrong form.")
        return reply["result"]

    def _read_replies(self) -> None:
        failure = Problem("The agent's reply could not be read.")
        try:
            while True:
                reply = protocol.read_message(self._session.output.read, protocol.MAX_REPLY)
                if reply["id"] not in self._waiting:
                    raise Malformed("A reply answers no request.")
                self._waiting.pop(reply["id"]).put(reply)
        except EOFError:
            failure = self._session.lost()
        except Malformed as problem:
            failure = problem
        finally:
            self._failure = failure
            self.interrupt()
            for mailbox in list(self._waiting.values()):
                mailbox.put(failure)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self.interrupt()
        self._reader.wait()
        self._session.close()


class Drain:
    """A session from which the kernel here reads streams directly."""

    def __init__(self, session: Session) -> None:
        self.reusable = True
        self._session = session

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def fetch(self, arguments: Sequence[object], receive: Callable[[int], None]) -> None:
        self.reusable = False
        with suppress(BrokenPipeError):
            write_all(self._session.input, protocol.message(id=0, op="send", args=arguments))
        try:
            receive(self._session.output.fileno())
        except ZfsError as problem:
            raise self._session.blame(problem) from None
        self.reusable = True


class AgentTarget(Target):
    """Without `another`, which opens a further session, everything travels in the first."""

    transport = "agent"
    width = protocol.MAX_IN_FLIGHT

    def __init__(self, first: Line, another: Callable[[], Session] | None) -> None:
        self.is_append_only = first.greeting[2:3] == [protocol.APPEND_ONLY]
        self._main, self._another = Connection(first), another
        self._own_connections = Lanes(lambda: Connection(self._open_another()), 4)
        self._drains = Lanes(lambda: Drain(self._open_another()), 4)

    def __exit__(self, *_: object) -> None:
        self._own_connections.close()
        self._drains.close()
        self._main.close()

    def _open_another(self) -> Session:
        assert self._another
        return self._another()

    def interrupt(self) -> None:
        for link in (self._own_connections, self._drains, self._main):
            link.interrupt()

    def receive(self, delivery: Delivery, stream: Stream) -> None:
        if stream.is_small or not self._another:
            self._main.receive_framed(delivery, stream)
            return
        with self._whole_main() if stream.is_alone else self._own_connections.borrowed() as line:
            # An append-only agent looks at the start of every stream.
            if stream.compressible or self.is_append_only:
                line.receive_framed(delivery, stream)
            else:
                line.receive_bare(delivery, stream)

    @contextmanager
    def _whole_main(self) -> Iterator[Connection]:
        """Saves a login, unless the stream fails and takes the session with it."""
        try:
            yield self._main
        except (ZfsError, OSError):
            if not self._main.reusable:
                self._main.close()
                self._main = Connection(self._open_another())
            raise

    def send(self, shipment: Shipment, receive: Callable[[int], None]) -> None:
        at = libzfs.decode_resume_token(shipment.token) if shipment.token else None
        with self._drains.borrowed() as drain:
            drain.fetch([*shipment[:3], *((at.object, at.offset) if at else (0, 0))], receive)

    def inventory(self, root: str) -> Inventory:
        return Inventory(*self._main.call("inventory", [root]))

    def replicas(self) -> list[str]:
        return list(self._main.call("replicas", []))

    def read_back(self, snapshots: Sequence[str], flags: int) -> dict[str, str]:
        return dict(self._main.call("read_back", [snapshots, flags]))

    def listing(self, root: str, only: Sequence[str] = ()) -> Listing:
        return Listing(*self._main.call("listing", [root], only=only))

    def pool_properties(self, pool: str) -> str:
        return str(self._main.call("pool_properties", [pool]))

    def read_values(self, name: str, keys: Sequence[str]) -> list[str]:
        return list(self._main.call("read_values", [name, keys]))

    def abort_receive(self, dataset: str) -> None:
        self._main.call("abort_receive", [dataset])

    def create(self, dataset: str, properties: Mapping[str, str]) -> None:
        self._main.call("create", [dataset, properties])

    def set_properties(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        items = list(changes.items())
        for start in range(0, len(items), _RECORDS_PER_REQUEST):
            self._main.call("set_properties", [dict(items[start : start + _RECORDS_PER_REQUEST])])

    def clear_property(self, dataset: str, key: str) -> None:
        self._main.call("clear_property", [dataset, key])

    def rename(self, dataset: str, new_name: str) -> None:
        self._main.call("rename", [dataset, new_name])

    def promote(self, dataset: str) -> None:
        self._main.call("promote", [dataset])

    def rollback(self, snapshot: str) -> None:
        self._main.call("rollback", [snapshot])

    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        refused: dict[str, str] = {}
        for start in range(0, len(snapshots), _SNAPSHOTS_PER_REQUEST):
            batch = snapshots[start : start + _SNAPSHOTS_PER_REQUEST]
            refused |= self._main.call("destroy_snapshots", [batch])
        return refused

    def destroy(self, dataset: str) -> None:
        self._main.call("destroy", [dataset])

    def write_properties_file(self, root: str, text: str) -> None:
        self._main.call("write_properties_file", [root, text])
