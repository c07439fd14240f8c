"""Messages that wait to be delivered."""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lpreserver import store
from zfscore.locks import locked

_NAME = "outbox"
_MOST_MESSAGES = 200
_LONGEST_BODY = 20_000


class Message(NamedTuple):
    id: str
    written: float
    subject: str
    body: str
    # Only says that all went well, so it is the first to go from a full outbox.
    is_routine: bool = False
    # The addresses that have it already.
    reached: Sequence[str] = ()
    error: str = ""


def compose(title: str, body: str, *, is_routine: bool = False) -> Message:
    subject = f"{title} - {os.uname().nodename}"
    return Message(os.urandom(12).hex(), time.time(), subject, body[:_LONGEST_BODY], is_routine)


def waiting() -> list[Message]:
    return [Message(**fields) for fields in store.load(_NAME).get("messages", [])]


def undelivered() -> list[Message]:
    return [message for message in waiting() if message.error]


def has_untried() -> bool:
    return any(not message.error for message in waiting())


def change(edit: Callable[[list[Message]], list[Message]]) -> None:
    with locked(_NAME):
        messages = edit(waiting())
        by_worth = sorted(messages, key=lambda message: not message.is_routine)
        kept = {message.id for message in by_worth[-_MOST_MESSAGES:]}
        store.save(_NAME, {"messages": [m._asdict() for m in messages if m.id in kept]})


def add(messages: Sequence[Message]) -> None:
    if messages:
        change(lambda old: [*old, *messages])
