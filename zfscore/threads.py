"""Concurrent calls. ZFS calls that overlap share a transaction group, and so one pool sync.

The threads are daemons, unlike those of concurrent.futures, so that Ctrl-C does not wait for a
transfer that may take hours.
"""

from collections import deque
from collections.abc import Callable, Sequence
from threading import Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Background(Generic[Result]):
    """A call that starts at once, in its own thread."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self._error: BaseException | None = None
        self._thread = Thread(target=self._run, args=(call,), daemon=True)
        self._thread.start()

    def _run(self, call: Callable[[], Result]) -> None:
        try:
            self._result = call()
        except BaseException as error:
            self._error = error

    def wait(self, seconds: float | None = None) -> bool:
        """Returns whether it has ended."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> Result:
        self.wait()
        if self._error:
            raise self._error
        return self._result


def in_parallel(call: Callable[[Item], Result], items: Sequence[Item], width: int) -> list[Result]:
    """Like `map`, with `width` calls at a time, started in the order of `items`."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            results[index] = call(item)

    workers = [Background(work) for _ in range(min(width, len(items)))]
    for worker in workers:
        worker.wait()
    for worker in workers:
        worker.result()
    return [results[index] for index in range(len(items))]
