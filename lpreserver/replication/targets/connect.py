"""Choosing the transport for a route."""

from contextlib import suppress

from lpreserver.config.model import Login, Route
from lpreserver.replication.targets import agent_client, plain, protocol
from lpreserver.replication.targets.base import Target
from lpreserver.replication.targets.local import LocalTarget
from lpreserver.replication.targets.removable import RemovableTarget
from lpreserver.replication.targets.ssh import OWN, Credentials, NoGreeting, Session
from zfscore.condition import check_not_suspended
from zfscore.errors import Problem
from zfscore.names import pool_of

_EITHER = f"command -v lpreserver > /dev/null && {agent_client.SCRIPT}; {plain.FIRST_SCRIPT}"


def connect(route: Route, *, is_judged: bool = False) -> Target:
    """If a disk that was plugged in `is_judged`, leaving it fails when it has had errors."""
    login = route.login
    if login is None:
        check_not_suspended(pool_of(route.remote))
        return RemovableTarget(route, is_judged=is_judged) if route.pools else LocalTarget()
    if route.transport == "agent":
        return _agent(login)
    if route.transport == "auto":
        # PC-BSD's own lpreserver, a broken one or one with another protocol leaves plain.
        with suppress(NoGreeting, _OtherProtocol):
            return _whichever_answers(login, _EITHER, OWN)
    return connect_to_read(login)


def read_from(route: Route) -> Target:
    return connect_to_read(route.login) if route.login else connect(route)


def connect_to_read(login: Login | None, credentials: Credentials = OWN) -> Target:
    """Needs nothing of the far side but sshd and zfs. The agent answers if the key forces it."""
    if login is None:
        return LocalTarget()
    return _whichever_answers(login, plain.FIRST_SCRIPT, credentials)


class _OtherProtocol(Problem):
    def __init__(
        self, login: Login, why: str = "It speaks another version of the protocol."
    ) -> None:
        super().__init__(
            f"The agent on {login.host} cannot be used.",
            why,
            "Install this version of lpreserver there, or add the target with --transport auto.",
        )


def _whichever_answers(login: Login, script: str, credentials: Credentials) -> Target:
    session, socket = plain.shared_connection(login, script, credentials)
    if session.greeting[0] == "shell":
        return plain.PlainTarget(login, session, socket, credentials)
    return _agent_in(session, login, credentials)


def _agent(login: Login) -> Target:
    try:
        return _agent_in(Session(login, agent_client.SCRIPT), login, OWN)
    except NoGreeting as problem:
        raise _OtherProtocol(login, problem.why) from None


def _agent_in(session: Session, login: Login, credentials: Credentials) -> Target:
    if session.greeting[:2] != ["agent", protocol.VERSION]:
        session.close()
        raise _OtherProtocol(login)
    return agent_client.AgentTarget(
        session, lambda: Session(login, agent_client.SCRIPT, credentials=credentials)
    )
