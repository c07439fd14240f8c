"""The client's end of a pull: replication to the agent that has logged in here."""

import io
import os
import select
import sys
import zlib
from typing import IO, Any

from lpreserver import store
from lpreserver.config.model import Config, Login, Route, short_host_name
from lpreserver.replication.report import Report, Watcher
from lpreserver.replication.run import replicate
from lpreserver.replication.stream import widen, write_all
from lpreserver.replication.targets import protocol
from lpreserver.replication.targets.agent_client import AgentTarget
from lpreserver.replication.targets.base import LinkLost
from lpreserver.replication.targets.link import Link
from lpreserver.timing import Timing
from zfscore import names
from zfscore.errors import Problem
from zfscore.threads import Background


class _Input(io.RawIOBase):
    """Standard input, which can be ended from this side. sshd would not pass on a closed output
    while stderr is open.
    """

    def __init__(self) -> None:
        self.ending = os.eventfd(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        is_ended = self.ending in select.select([0, self.ending], [], [])[0]
        return 0 if is_ended else os.readv(0, [buffer])


class _Caller:
    """The server, at the other end of this process's own input and output."""

    def __init__(self, dataset: str) -> None:
        self.input, self._raw = sys.stdout.fileno(), _Input()
        self.output: IO[bytes] = io.BufferedReader(self._raw)
        widen(self.input)
        write_all(self.input, protocol.greeting("offer", protocol.VERSION, dataset))
        self.greeting = protocol.read_greeting(self.output)
        Background(protocol.beat)

    def lost(self) -> LinkLost:
        return LinkLost("The link to the server was lost.", "", "The next pull resumes.")

    def interrupt(self) -> None:
        os.eventfd_write(self._raw.ending, 1)

    def close(self) -> None:
        pass


class _OnlyLink(Link):
    def interrupt(self) -> None:
        """Nothing else gets a thread out of a write to a server that hangs."""
        os._exit(1)


def offer(config: Config, dataset: str, to: str) -> Report:
    if os.isatty(0):
        raise Problem("This command is not for people: a server that pulls starts it over SSH.")
    caller = _Caller(dataset)
    match caller.greeting:
        case ["agent", protocol.VERSION, _, home, _] if names.is_dataset(home):
            pass
        case _:
            raise Problem("The caller is no agent of this version.")
    # Not from anything that the caller says, or it could leave holds under ever new names.
    route_id = f"{zlib.crc32(f'pull {dataset} {to}'.encode()):08x}"
    server = Login(to, "its account")
    route = Route(route_id, dataset, server, home, short_host_name(), Timing("manual"), retries=0)
    with _OnlyLink(lambda: AgentTarget(caller, None)) as link:
        report = replicate(config, route, Watcher(), link)
    store.forget(route_id)
    return report
