"""A target that runs `lpreserver agent`.

One session carries all requests and, side by side, the small streams. Each large stream has a
connection to itself, so that it holds nothing up.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from threading import Lock
from typing import Any

from lpreserver.config.model import Login
from lpreserver.replication.stream import Stream, write_all
from lpreserver.replication.targets import protocol
from lpreserver.replication.targets.base import Delivery, Listing, Target
from lpreserver.replication.targets.protocol import Malformed
from lpreserver.replication.targets.ssh import Lanes, Session
from zfscore.errors import Problem, ZfsError
from zfscore.threads import Background

SCRIPT = "exec lpreserver agent"
_SNAPSHOTS_PER_REQUEST = 10_000
_RECORDS_PER_REQUEST = 32


class Connection:
    """Sends requests from any thread, and hands each reply to the thread that waits for it."""

    def __init__(self, session: Session) -> None:
        self.reusable = True
        self._session = session
        self._numbers = count()
        self._waiting: dict[int, SimpleQueue[dict[str, Any] | Problem]] = {}
        self._failure: Problem | None = None
        self._sending = Lock()
        self._reader = Background(self._read_replies)

    def call(
        self,
        operation: str,
        arguments: Sequence[object],
        pour: Callable[[int], None] | None = None,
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
            if pour:
                pour(self._session.input)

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


class AgentTarget(Target):
    transport = "agent"
    width = protocol.MAX_IN_FLIGHT

    def __init__(self, login: Login, first: Session) -> None:
        self._main = Connection(first)
        self._own_connections = Lanes(lambda: Connection(Session(login, SCRIPT)), 4)

    def __exit__(self, *_: object) -> None:
        self._own_connections.close()
        self._main.close()

    def receive(self, delivery: Delivery, stream: Stream) -> None:
        lz4 = stream.compressible

        def pour_frames(fd: int) -> None:
            stream.pour(fd, protocol.compressed_frame if lz4 else protocol.frame)
            write_all(fd, protocol.END_OF_BODY)

        if stream.is_small:
            self._main.call("receive", delivery, pour_frames, body="small", lz4=lz4)
            return
        with self._own_connections.borrowed() as connection:
            # After a failure, part of the stream may lie unread.
            connection.reusable = False
            if lz4:
                connection.call("receive", delivery, pour_frames, body="framed", lz4=True)
            else:
                connection.call("receive", delivery, stream.pour, body="bare")
            connection.reusable = True

    def listing(self, root: str) -> Listing:
        return Listing(*self._main.call("listing", [root]))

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
