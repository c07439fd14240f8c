"""A connection to a target that can outlast one use, and be opened anew after it was lost."""

from collections.abc import Callable
from contextlib import ExitStack

from lpreserver.replication.targets.base import Target


class Link(ExitStack):
    def __init__(self, connect: Callable[[], Target]) -> None:
        super().__init__()
        self._connect = connect
        self._target: Target | None = None

    def open(self) -> Target:
        self._target = self.enter_context(self._connect())
        return self._target

    @property
    def is_open(self) -> bool:
        return self._target is not None

    @property
    def target(self) -> Target:
        return self._target or self.open()

    def interrupt(self) -> None:
        if target := self._target:
            target.interrupt()

    def drop(self) -> None:
        self._target = None
        self.close()
