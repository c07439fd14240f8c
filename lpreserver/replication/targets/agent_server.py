"""`lpreserver agent`: serves one SSH session on standard input and output."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from threading import Lock, Semaphore
from typing import Any

from lpreserver.replication.stream import CHUNK, read_up_to, widen, write_all
from lpreserver.replication.targets import protocol
from lpreserver.replication.targets.base import Delivery
from lpreserver.replication.targets.local import LocalTarget, spool
from lpreserver.replication.targets.protocol import Malformed
from zfscore.errors import Problem, ZfsError
from zfscore.threads import Background

_FAILED = "The agent on the target failed."
_INPUT, _OUTPUT = 0, 1
# Unbuffered, because the kernel reads a large stream straight from the same input.
_read = partial(read_up_to, _INPUT)


class Agent:
    def __init__(self, target: LocalTarget) -> None:
        self._target = target
        self._slots = Semaphore(protocol.MAX_IN_FLIGHT)
        self._replying = Lock()

    def serve(self, terms: Sequence[str]) -> None:
        widen(_INPUT)
        write_all(_OUTPUT, protocol.greeting("agent", protocol.VERSION, *terms))
        Background(protocol.beat)
        try:
            with suppress(EOFError):
                while self._serve_one(protocol.read_message(_read, protocol.MAX_REQUEST)):
                    pass
        finally:
            # What has arrived whole is still worth receiving.
            for _ in range(protocol.MAX_IN_FLIGHT):
                self._slots.acquire()

    def _serve_one(self, request: dict[str, Any]) -> bool:
        """Returns whether the input still stands at the start of a message."""
        number, operation, arguments = request["id"], str(request.get("op")), request.get("args")
        checks = protocol.OPERATIONS.get(operation)
        if not (checks and isinstance(arguments, list) and checks[0](arguments)):
            raise Malformed(f"{operation[:40]!r} is not an operation with these arguments.")
        if operation == "receive":
            body, is_compressed = request.get("body"), bool(request.get("lz4"))
            return self._receive(number, Delivery(*arguments), body, is_compressed)
        if operation == "listing" and protocol.is_snapshot_list(only := request.get("only")):
            arguments.append(only)
        if operation == "send":
            # The stream is the reply. A failure ends the session, which cuts it short.
            self._target.send_to(_OUTPUT, *arguments)
        else:
            self._answer(number, partial(getattr(self._target, operation), *arguments))
        return True

    def _receive(self, number: int, delivery: Delivery, body: object, is_compressed: bool) -> bool:
        if body not in ("small", "framed", "bare"):
            raise Malformed("A stream has an unknown kind of body.")
        target, chunks = self._target, protocol.read_body(_read, is_compressed)
        head = None if body == "bare" else next(chunks, b"")

        def feed(fd: int) -> None:
            for chunk in chain([head or b""], chunks):
                write_all(fd, chunk)

        def receive() -> None:
            with target.admitted(delivery, head):
                if body == "small":
                    target.receive_spooled(delivery, spool(feed))
                elif body == "framed":
                    target.receive_fed(delivery, feed)
                else:
                    target.receive_from(delivery, _INPUT)

        if body == "small":
            if len(head or b"") > CHUNK or next(chunks, None) is not None:
                raise Malformed("A small stream is longer than one chunk.")
            self._slots.acquire()
            Background(lambda: self._answer_and_free(number, receive))
            return True
        has_arrived = self._answer(number, receive)
        if body == "bare":
            return has_arrived
        for _ in chunks:
            pass
        return True

    def _answer_and_free(self, number: int, call: Callable[[], object]) -> None:
        try:
            self._answer(number, call)
        finally:
            self._slots.release()

    def _answer(self, number: int, call: Callable[[], object]) -> bool:
        try:
            reply, succeeded = protocol.message(id=number, result=call()), True
        except (Malformed, EOFError):
            raise
        except Exception as error:
            what, why = error.args[:2] if isinstance(error, Problem) else (_FAILED, repr(error))
            code = error.code if isinstance(error, ZfsError) else 0
            reply, succeeded = protocol.message(id=number, error=[what, why, code]), False
        with self._replying, suppress(BrokenPipeError):
            write_all(_OUTPUT, reply)
        return succeeded


def main(target: LocalTarget | None = None, terms: Sequence[str] = ()) -> int:
    """A confined `target` comes with the `terms` that the greeting names."""
    try:
        if os.isatty(_INPUT):
            raise Problem("The agent is not for people: replication starts it over SSH.")
        Agent(target or LocalTarget()).serve(terms)
    except Problem as problem:
        print(f"ERROR: {problem}", file=sys.stderr)
        return 1
    return 0
