"""A send stream on its way to a target, in bounded memory."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Self

from zfscore.threads import Background

CHUNK = 1 << 20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.01
# The link's speed is judged anew after so much.
_PACED_BYTES = 4 * CHUNK


def wide_pipe() -> tuple[int, int]:
    reading, writing = os.pipe()
    widen(writing)
    return reading, writing


def widen(pipe: int) -> None:
    # Only faster, never needed: an account may have used up its pipe memory.
    with suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK)


def read_up_to(fd: int, size: int) -> bytes:
    """Returns less than `size` only at the end of the file, and never reads ahead."""
    parts = []
    while size and (part := os.read(fd, size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def write_all(fd: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


class Throttle:
    """One bandwidth limit, shared by all streams of a run."""

    def __init__(self, bytes_per_second: int | None) -> None:
        self._rate = bytes_per_second
        self.slice = min(CHUNK, bytes_per_second // 8) if bytes_per_second else CHUNK
        self._lock = Lock()
        self._paid_until = 0.0

    def pay(self, size: int) -> None:
        if self._rate:
            with self._lock:
                now = time.monotonic()
                self._paid_until = due = max(self._paid_until, now - 0.1) + size / self._rate
            time.sleep(max(0, due - now))


class Stream:
    """Starts `send` and reads the first chunk, which shows whether the stream is a small one."""

    def __init__(
        self,
        send: Callable[[int], None],
        estimate: Callable[[], int],
        compressible: bool,
        throttle: Throttle,
        moved: Callable[[int], None],
        is_alone: bool = False,
    ) -> None:
        # No other stream will travel at the same time.
        self.is_alone = is_alone
        self.estimate = estimate
        self.compressible = compressible
        self._throttle = throttle
        self._moved = moved
        self._pipe, writing = wide_pipe()

        def send_and_close() -> None:
            try:
                send(writing)
            finally:
                os.close(writing)

        self._sender = Background(send_and_close)
        self._head = read_up_to(self._pipe, CHUNK)
        self.is_small = len(self._head) < CHUNK

    def __enter__(self) -> Self:
        if self.is_small:
            os.close(self._pipe)
            self._sender.result()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_small:
            os.close(self._pipe)
            self._sender.wait()

    def pour(self, fd: int, encode: Callable[[bytes], bytes] | None = None) -> None:
        """Writes the whole stream to `fd`, which for a large one must be a pipe."""
        self._write(fd, self._head, encode)
        if self.is_small:
            return
        if encode:
            while chunk := read_up_to(self._pipe, CHUNK):
                self._write(fd, chunk, encode)
        else:
            self._splice(fd)
        self._sender.result()

    def _splice(self, fd: int) -> None:
        """A splice returns as soon as a few pages have moved. On a slow link, pausing while a
        quarter of the pipe drains saves most calls, and leaves neither end waiting.
        """
        capacities = (fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) for pipe in (self._pipe, fd))
        batch = min(self._throttle.slice, *capacities) // 4
        start, total, pause = time.monotonic(), 0, 0.0
        while size := os.splice(self._pipe, fd, self._throttle.slice):
            self._moved(size)
            self._throttle.pay(size)
            if (total := total + size) >= _PACED_BYTES:
                now = time.monotonic()
                start, total, pause = now, 0, (now - start) * batch / total
            if size < batch and pause > _SHORTEST_PAUSE:
                time.sleep(min(pause, _LONGEST_PAUSE))

    def _write(self, fd: int, chunk: bytes, encode: Callable[[bytes], bytes] | None) -> None:
        wire = memoryview(encode(chunk) if encode else chunk)
        for start in range(0, len(wire), self._throttle.slice):
            piece = wire[start : start + self._throttle.slice]
            write_all(fd, piece)
            self._throttle.pay(len(piece))
            self._moved(0)  # A sign of life, however low the limit.
        self._moved(len(chunk))
