"""`lpreserver agent`: serves one SSH session on standard input and output."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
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
_INPUT, _OUTPUT, _ERRORS = 0, 1, 2
# Unbuffered, because the kernel reads a large stream straight from the same input.
_read = partial(read_up_to, _INPUT)


class Agent:
    def __init__(self) -> None:
        self._target = LocalTarget()
        self._slots = Semaphore(protocol.MAX_IN_FLIGHT)
        self._replying = Lock()

    def serve(self) -> None:
        widen(_INPUT)
        write_all(_OUTPUT, f"\n{protocol.GREETING}agent\t{protocol.VERSION}\n".encode())
        Background(_beat)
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
        if operation != "receive":
            self._answer(number, partial(getattr(self._target, operation), *arguments))
            return True

        delivery, body = Delivery(*arguments), request.get("body")
        chunks = protocol.read_body(_read, bool(request.get("lz4")))

        def feed(fd: int) -> None:
            for index, chunk in enumerate(chunks):
                if body == "small" and (index or len(chunk) > CHUNK):
                    raise Malformed("A small stream is longer than one chunk.")
                write_all(fd, chunk)

        if body == "small":
            receive = partial(self._target.receive_spooled, delivery, spool(feed))
            self._slots.acquire()
            Background(lambda: self._answer_and_free(number, receive))
            return True
        if body == "framed":
            return self._answer(number, partial(self._target.receive_fed, delivery, feed))
        if body == "bare":
            return self._answer(number, partial(self._target.receive_from, delivery, _INPUT))
        raise Malformed("A stream has an unknown kind of body.")

    def _answer_and_free(self, number: int, call: Callable[[], object]) -> None:
        try:
            self._answer(number, call)
        finally:
            self._slots.release()

    def _answer(self, number: int, call: Callable[[], object]) -> bool:
        try:
            reply, succeeded = protocol.message(id=number, result=call()), True
        except Exception as error:
            what, why = error.args[:2] if isinstance(error, Problem) else (_FAILED, repr(error))
            code = error.code if isinstance(error, ZfsError) else 0
            reply, succeeded = protocol.message(id=number, error=[what, why, code]), False
        with self._replying, suppress(BrokenPipeError):
            write_all(_OUTPUT, reply)
        return succeeded


def _beat() -> None:
    while True:
        time.sleep(protocol.HEARTBEAT_SECONDS)
        os.write(_ERRORS, b"\n")


def main() -> int:
    try:
        if os.isatty(_INPUT):
            raise Problem("The agent is not for people: replication starts it over SSH.")
        Agent().serve()
    except Problem as problem:
        print(f"ERROR: {problem}", file=sys.stderr)
        return 1
    return 0
