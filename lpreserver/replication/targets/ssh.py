"""OpenSSH sessions to a target, and a pool that opens them as the work demands."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Condition, Timer
from typing import Generic, NamedTuple, Protocol, TypeVar

from lpreserver.config.model import FOLDER, Login
from lpreserver.replication.stream import widen
from lpreserver.replication.targets.base import LinkLost
from lpreserver.replication.targets.protocol import read_greeting
from zfscore.errors import Problem
from zfscore.shell import SYSTEM_PATH, last_words

KEY = FOLDER / "id_ed25519"
KNOWN_HOSTS = FOLDER / "known_hosts"
KNOWN_HOSTS_OPTION = f"UserKnownHostsFile={KNOWN_HOSTS} ~/.ssh/known_hosts"

_OPTIONS = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    KNOWN_HOSTS_OPTION,
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "RemoteCommand=none",
    "ControlPersist=no",
    "LogLevel=error",
]
SSH_FAILED = 255
_LOGIN_SECONDS = 120


class NoGreeting(Problem):
    """The login worked, but the far side is not the program that was asked for."""


class LoginRefused(Problem):
    pass


class Credentials(NamedTuple):
    """Another way in than this machine's own key and known hosts."""

    options: Sequence[str] = ()
    variables: Mapping[str, str] = {}
    # What to do if the server refuses them.
    advice: str = ""


OWN = Credentials()


class Session:
    """One `ssh` process, whose far side has greeted.

    `script` must be one line without single quotes, and with a space after any `!`, so that a
    login shell of the csh family passes it on unchanged.
    """

    def __init__(
        self,
        login: Login,
        script: str,
        sharing: Sequence[str] = ("ControlPath=none",),
        credentials: Credentials = OWN,
    ) -> None:
        self._login, self._credentials = login, credentials
        path = f'PATH="$PATH:{SYSTEM_PATH}:$HOME/.local/bin"; export PATH'
        # ssh takes the first value that it is given.
        chosen = [*credentials.options, *_OPTIONS, *sharing, *_identities()]
        options = [f"-o{option}" for option in chosen]
        variables = {key: value for key, value in os.environ.items() if key != "SSH_AUTH_SOCK"}
        where = ["-p", str(login.port), "-l", login.user, "--", login.host]
        self._complaints = os.memfd_create("ssh")
        self._process = subprocess.Popen(
            ["ssh", "-T", *options, *where, f"exec sh -c '{path}; {script}'"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            # cron has no key agent, so a login that relies on one must fail by hand too.
            env=variables | dict(credentials.variables),
        )
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._input, self.output = self._process.stdin, self._process.stdout
        self.input = self._input.fileno()
        widen(self.input)
        widen(self.output.fileno())
        # A login shell that hangs still answers ssh's keep-alive messages.
        patience = Timer(_LOGIN_SECONDS, self.interrupt)
        patience.daemon = True
        patience.start()
        try:
            self.greeting = self._await_greeting()
        except BaseException:
            self.close()
            raise
        finally:
            patience.cancel()

    def _await_greeting(self) -> list[str]:
        if greeting := read_greeting(self.output):
            return greeting
        self.end_input()
        said = self._last_words()
        if self._process.returncode not in (SSH_FAILED, None) and self._process.returncode >= 0:
            raise NoGreeting(f"{self._login} let us in but did not answer.", said)
        raise _login_failure(self._login, said, self._credentials.advice)

    def lost(self) -> LinkLost:
        return LinkLost(f"The link to {self._login.host} was lost.", self._last_words())

    def blame(self, problem: Problem) -> Problem:
        """A stream that breaks off may be the link's fault or the sender's, not the receiver's."""
        said = self._last_words()
        if self._process.returncode is None:
            return problem
        is_senders = said and 0 <= self._process.returncode < SSH_FAILED
        return (
            Problem(problem.what, f"{self._login.host} says: {said}") if is_senders else self.lost()
        )

    def ending(self, seconds: float) -> tuple[int | None, str]:
        """The far side's exit status, if it ends in that time, and what it said last."""
        said = self._last_words(seconds)
        return self._process.returncode, said

    def _last_words(self, seconds: float = 2) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return last_words(self._complaints)

    def end_input(self) -> None:
        self._input.close()

    def interrupt(self) -> None:
        """Ends the session at once. Unlike `close`, this is safe while a thread is using it."""
        self._process.terminate()

    def close(self) -> None:
        if not self.output.closed:
            self.interrupt()
            self._process.wait()
            self.end_input()
            self.output.close()
            os.close(self._complaints)


def _identities() -> list[str]:
    if not KEY.exists():
        return []
    # Naming one key makes ssh forget its default ones.
    defaults = [Path("~/.ssh", name).expanduser() for name in ("id_ed25519", "id_ecdsa", "id_rsa")]
    return [f"IdentityFile={key}" for key in [KEY, *defaults] if key.exists()]


def _login_failure(login: Login, said: str, advice: str) -> Problem:
    exchange = shlex.join(["lpreserver", "replicate", "keyexchange", *map(str, login)])
    if "IDENTIFICATION HAS CHANGED" in said or "has changed and you have requested" in said:
        known_as = login.host if login.port == 22 else f"[{login.host}]:{login.port}"
        forget = shlex.join(["ssh-keygen", "-R", known_as])
        return Problem(
            f"The host key of {login.host} has changed.",
            "Either it was reinstalled, or another machine is answering in its place.",
            f"If you expected this, run:\n{forget}\n{forget} -f {KNOWN_HOSTS}\n{exchange}",
        )
    if "Host key verification failed" in said:
        return Problem(f"The host key of {login.host} is not known yet.", "", f"Run: {exchange}")
    if "Permission denied (" in said or "Too many authentication failures" in said:
        if advice:
            return LoginRefused(f"The login as {login} was refused.", said, advice)
        remedy = f"Run: {exchange}\nIf either side is append-only, see: lpreserver help client add"
        return Problem(f"{login} does not accept this machine's key.", said, remedy)
    return LinkLost(
        f"{login.host} cannot be reached.",
        said,
        f"Check the network and sshd with: ssh -p {login.port} {login} true",
    )


class Reusable(Protocol):
    reusable: bool

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


Lane = TypeVar("Lane", bound=Reusable)


class Lanes(Generic[Lane]):
    """Lends out sessions. Only two open at a time, far below sshd's MaxStartups of 10."""

    def __init__(self, open_lane: Callable[[], Lane], limit: int) -> None:
        self._open_lane = open_lane
        self._room = limit
        self._opening = 0
        self._idle: list[Lane] = []
        self._busy: list[Lane] = []
        self._failure: Problem | None = None
        self._changed = Condition()

    @contextmanager
    def borrowed(self) -> Iterator[Lane]:
        lane = self._take()
        try:
            yield lane
        finally:
            if not lane.reusable:
                lane.close()
            with self._changed:
                self._busy.remove(lane)
                if lane.reusable:
                    self._idle.append(lane)
                else:
                    self._room += 1
                self._changed.notify()

    def _take(self) -> Lane:
        with self._changed:
            self._changed.wait_for(
                lambda: self._failure or self._idle or (self._room and self._opening < 2)
            )
            if self._failure:
                raise self._failure
            if self._idle:
                self._busy.append(self._idle.pop())
                return self._busy[-1]
            self._room -= 1
            self._opening += 1
        try:
            lane = self._open_lane()
        except BaseException as error:
            with self._changed:
                lost = LinkLost("A further session could not be opened.", str(error))
                self._failure = error if isinstance(error, LinkLost) else lost
                self._changed.notify_all()
            raise self._failure from None
        with self._changed:
            self._opening -= 1
            self._busy.append(lane)
            self._changed.notify()
        return lane

    def interrupt(self) -> None:
        with self._changed:
            self._failure = self._failure or LinkLost("The link was closed.")
            self._changed.notify_all()
            for lane in [*self._idle, *self._busy]:
                lane.interrupt()

    def close(self) -> None:
        with self._changed:
            self.interrupt()
            while self._idle:
                self._idle.pop().close()
