"""A target with nothing but sshd, sh and zfs.

Each session runs a loop that takes one command per line. A stream follows its command on the
same input, which works because `zfs receive` reads exactly to the stream's end. So a session
costs one login or channel however many snapshots pass through it.
"""

import errno
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from threading import Lock

from lpreserver.config.model import Login
from lpreserver.replication.stream import Stream, write_all
from lpreserver.replication.targets.base import Delivery, Shipment, properties_file_name
from lpreserver.replication.targets.commands import CommandTarget, send_command
from lpreserver.replication.targets.protocol import GREETING, HEARTBEAT_SECONDS
from lpreserver.replication.targets.ssh import OWN, Credentials, Lanes, Session
from zfscore import errors
from zfscore.errors import Problem, ZfsError
from zfscore.locks import run_folder
from zfscore.shell import Command, Outcome, options
from zfscore.threads import Background, in_parallel

# A line runs only if it starts with the session's random token, and a failed receive ends the
# loop: either keeps the unread rest of a stream from ever being taken for commands.
_LOOP = (
    "read -r token; exec 3>&1 4>&2; "
    'while read -r proof kind command && [ "$proof" = "$token" ]; do '
    'errors=$(eval "$command" 2>&1 >&3); status=$?; '
    'printf "\\n%s %s\\n%s\\n%s\\n" "$token" $status "$errors" "$token"; '
    "[ $status = 0 ] || [ $kind = run ] || exit; done"
)
_HEARTBEAT = (
    f"while sleep {HEARTBEAT_SECONDS} 2> /dev/null && kill -0 $$ && echo >&2; do :; done "
    '> /dev/null & trap "kill $! 2> /dev/null" EXIT'
)
_CHANNEL_SCRIPT = f'LC_ALL=C; export LC_ALL; echo; echo "{GREETING}shell"; {_LOOP}'
CONNECTION_SCRIPT = f"{_HEARTBEAT}; {_CHANNEL_SCRIPT}"
FIRST_SCRIPT = (
    f"{_HEARTBEAT}; LC_ALL=C; export LC_ALL; "
    f'printf "\\n{GREETING}shell\\t%s\\t%s\\t%s\\t%s\\t%s\\n" '
    f'"$(id -u)" "$(id -un)" "$(id -Gn)" "$(command -v zfs)" "$(command -v lz4)"; {_LOOP}'
)

# With its own session, a connection stays under sshd's MaxSessions of 10.
_LANES_PER_CONNECTION = 8
_LANES = 32
_OWN_CONNECTION_BYTES = 64 << 20
_SNAPSHOTS_PER_DESTROY = 300
_MAX_REPLY = 256 << 20
_KILLED = 128
# The messages are those of libzfs_sendrecv.c and libzfs_util.c.
_CODES = {
    "has been modified": errno.ETXTBSY,
    "does not\nmatch incremental source": errno.ENODEV,
    "IV set guid mismatch": errors.IV_SET_MISMATCH,
    "requires -L": errors.LARGE_BLOCK_MISMATCH,
    "incomplete stream": errors.STREAM_TRUNCATED,
    "pool must be upgraded": errno.ENOTSUP,
    "unsupported feature": errors.UNKNOWN_STREAM_FEATURE,
    "key must be loaded": errno.EACCES,
    "quota exceeded": errno.EDQUOT,
    "out of space": errno.ENOSPC,
    "permission denied": errno.EPERM,
    "dataset is busy": errno.EBUSY,
    "partially-complete state": errno.EBUSY,
}
_socket_numbers = count()


class Lane:
    """A session that runs `_LOOP`."""

    def __init__(self, session: Session, closed: Callable[[], None] = lambda: None) -> None:
        self.reusable = True
        self._session = session
        self._closed = closed
        self._token = os.urandom(16).hex()
        self._lock = Lock()
        self._write(f"{self._token}\n")

    def run_all(self, commands: Sequence[Command]) -> list[Outcome]:
        lines = "".join(f"{self._token} run {shlex.join(command)}\n" for command in commands)
        with self._lock:
            # Replies must be read meanwhile, or both sides could wait on full pipes.
            writer = Background(lambda: self._write(lines))
            try:
                return [self._reply() for _ in commands]
            finally:
                writer.wait()

    def feed(self, script: str, pour: Callable[[int], None], *, to_end: bool) -> Outcome:
        """Runs `script` on what `pour` writes. If it reads `to_end`, the lane is used up."""
        self.reusable = False
        self._write(f"{self._token} feed {script}\n")
        with suppress(BrokenPipeError):
            pour(self._session.input)
        if to_end:
            self._session.end_input()
        outcome = self._reply()
        self.reusable = not to_end and outcome.status == 0
        return outcome

    def drain(self, command: Command, receive: Callable[[int], None]) -> None:
        """Lets `receive` read the command's output straight from ssh."""
        self.reusable = False
        # Its complaints go to ssh's own, since `receive` would swallow a reply that has them.
        self._write(f"{self._token} feed {shlex.join(command)} 2>&4\n")
        try:
            receive(self._session.output.fileno())
        except ZfsError as problem:
            raise self._session.blame(problem) from None
        self._reply().checked(command)
        self.reusable = True

    def _write(self, text: str) -> None:
        # The missing reply reports a broken link.
        with suppress(BrokenPipeError):
            write_all(self._session.input, os.fsencode(text))

    def _reply(self) -> Outcome:
        output, status = self._read_to_token()
        complaints, _ = self._read_to_token()
        return Outcome(int(status) if status.isdecimal() else 1, output, complaints)

    def _read_to_token(self) -> tuple[str, str]:
        token, text = self._token.encode(), bytearray()
        while not (line := self._session.output.readline(1 << 16)).startswith(token):
            text += line
            if not line or len(text) > _MAX_REPLY:
                self.reusable = False
                self.interrupt()
                raise self._session.lost()
        return os.fsdecode(bytes(text[:-1])), os.fsdecode(line[len(token) :]).strip()

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()
        self._closed()


def shared_connection(
    login: Login, script: str, credentials: Credentials = OWN
) -> tuple[Session, str]:
    """A session whose connection others can share, and the option with which they do."""
    socket = f"ControlPath={run_folder()}/ssh-{os.getpid()}-{next(_socket_numbers)}"
    return Session(login, script, [socket, "ControlMaster=yes"], credentials), socket


class PlainTarget(CommandTarget):
    transport = "plain"
    width = _LANES

    def __init__(
        self, login: Login, first: Session, socket: str, credentials: Credentials = OWN
    ) -> None:
        self._login, self._credentials = login, credentials
        self._connections = [first]
        _, uid, self.user, self.groups, zfs, lz4 = [*first.greeting, *[""] * 5][:6]
        if not zfs:
            first.close()
            raise Problem(f"{login.host} has no `zfs` command.", "", "Install OpenZFS there.")
        self.is_root = uid == "0"
        self._has_lz4 = bool(lz4)
        self.shell = Lane(first)
        self._free_channels = [socket] * _LANES_PER_CONNECTION
        self._connecting = Lock()
        self._lanes = Lanes(self._shared_lane, _LANES)
        self._own_lanes = Lanes(lambda: Lane(Session(login, CONNECTION_SCRIPT)), 4)

    def __exit__(self, *_: object) -> None:
        self._lanes.close()
        self._own_lanes.close()
        for connection in self._connections:
            connection.close()

    def interrupt(self) -> None:
        self._lanes.interrupt()
        self._own_lanes.interrupt()
        for connection in self._connections:
            connection.interrupt()

    def _shared_lane(self) -> Lane:
        with self._connecting:
            if not self._free_channels:
                connection, socket = shared_connection(
                    self._login, CONNECTION_SCRIPT, self._credentials
                )
                self._connections.append(connection)
                self._free_channels += [socket] * _LANES_PER_CONNECTION
            socket = self._free_channels.pop()
        session = Session(
            self._login, _CHANNEL_SCRIPT, [socket, "ControlMaster=no"], self._credentials
        )
        return Lane(session, lambda: self._free_channels.append(socket))

    def receive(self, delivery: Delivery, stream: Stream) -> None:
        command = ["zfs", "receive", "-s", "-u", *(["-F"] if delivery.force else [])]
        origin = {"origin": delivery.origin} if delivery.origin else {}
        command += [*options("-o", {**delivery.properties, **origin}), delivery.snapshot]
        script, encode = shlex.join(command), None
        # lz4 reads to the end of its input; a small stream would not repay the session.
        if self._has_lz4 and stream.compressible and not stream.is_small:
            import lz4.frame

            script, encode = f"lz4 -dc | {script}", lz4.frame.compress

        may_share = stream.is_small or stream.is_alone or stream.estimate() < _OWN_CONNECTION_BYTES
        with (self._lanes if may_share else self._own_lanes).borrowed() as lane:
            outcome = lane.feed(script, lambda fd: stream.pour(fd, encode), to_end=bool(encode))
        # When it cannot set a property, zfs says so but exits 0.
        if outcome.status or "cannot receive" in outcome.errors:
            unknown = errno.EINTR if outcome.status > _KILLED else 0
            code = next((c for words, c in _CODES.items() if words in outcome.errors), unknown)
            said = " ".join(outcome.errors.split())
            raise ZfsError(f"{delivery.snapshot} was not received.", code, said)

    def send(self, shipment: Shipment, receive: Callable[[int], None]) -> None:
        snapshot, base, flags, token = shipment
        command = ["zfs", "send", "-t", token] if token else send_command(snapshot, base, flags)
        with self._lanes.borrowed() as lane:
            lane.drain(command, receive)

    def set_properties(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        commands = [
            ["zfs", "set", *(f"{key}={value}" for key, value in properties.items()), name]
            for name, properties in changes.items()
        ]
        for name, outcome in zip(changes, self._run_spread(commands), strict=True):
            outcome.checked(["zfs", "set", "...", name])

    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        labels = defaultdict(list)
        for snapshot in snapshots:
            dataset, _, label = snapshot.partition("@")
            labels[dataset].append(label)
        batches = [
            (dataset, doomed[start : start + _SNAPSHOTS_PER_DESTROY])
            for dataset, doomed in labels.items()
            for start in range(0, len(doomed), _SNAPSHOTS_PER_DESTROY)
        ]
        refused = {}
        while batches:
            commands = [["zfs", "destroy", f"{name}@{','.join(part)}"] for name, part in batches]
            outcomes, halves = self._run_spread(commands), []
            # One snapshot that must stay cancels its whole batch, so close in on it.
            for (dataset, part), outcome in zip(batches, outcomes, strict=True):
                if outcome.status and len(part) == 1:
                    refused[f"{dataset}@{part[0]}"] = outcome.errors.partition("\n")[0]
                elif outcome.status:
                    halves += [(dataset, part[: len(part) // 2]), (dataset, part[len(part) // 2 :])]
            batches = halves
        return refused

    def write_properties_file(self, root: str, text: str) -> None:
        content, name = os.fsencode(text), shlex.quote(properties_file_name(root))
        # The length check keeps a cut link from installing half a file.
        script = (
            'if [ -w "$HOME" ]; then cd && umask 077 && draft=.lp-draft.$$ && cat > $draft && '
            f"[ $(wc -c < $draft) -eq {len(content)} ] && mv $draft {name} || "
            "{ rm -f $draft; false; }; fi"
        )
        with self._lanes.borrowed() as lane:
            outcome = lane.feed(script, lambda fd: write_all(fd, content), to_end=True)
        outcome.checked(["cat", properties_file_name(root)])

    def _run_spread(self, commands: Sequence[Command]) -> list[Outcome]:
        """Runs changes side by side, so that they share transaction groups."""
        if len(commands) <= 2:
            return self.shell.run_all(commands)

        def run_one(command: Command) -> Outcome:
            with self._lanes.borrowed() as lane:
                return lane.run_all([command])[0]

        return in_parallel(run_one, commands, _LANES_PER_CONNECTION)
