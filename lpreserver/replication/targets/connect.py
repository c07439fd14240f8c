"""Choosing the transport for a route."""

from contextlib import suppress

from lpreserver.config.model import Login, Route
from lpreserver.replication.targets import agent_client, plain, protocol
from lpreserver.replication.targets.base import Target
from lpreserver.replication.targets.commands import CommandTarget
from lpreserver.replication.targets.local import LocalTarget
from lpreserver.replication.targets.ssh import OWN, Credentials, NoGreeting, Session
from zfscore.errors import Problem

_AGENT = ["agent", protocol.VERSION]
_EITHER = f"command -v lpreserver > /dev/null && {agent_client.SCRIPT}; {plain.FIRST_SCRIPT}"


def connect(route: Route) -> Target:
    login = route.login
    if login is None:
        return LocalTarget()
    if route.transport == "agent":
        return _agent(login)
    if route.transport == "auto":
        # PC-BSD's own lpreserver, a broken one or one with another protocol leaves plain.
        with suppress(NoGreeting):
            session, socket = plain.shared_connection(login, _EITHER)
            if session.greeting == _AGENT:
                return agent_client.AgentTarget(login, session)
            if session.greeting[0] == "shell":
                return plain.PlainTarget(login, session, socket)
            session.close()
    return connect_plainly(login)


def connect_plainly(login: Login | None, credentials: Credentials = OWN) -> CommandTarget:
    """Needs nothing of the far side but sshd and zfs."""
    if login is None:
        return LocalTarget()
    session, socket = plain.shared_connection(login, plain.FIRST_SCRIPT, credentials)
    return plain.PlainTarget(login, session, socket, credentials)


def _agent(login: Login) -> Target:
    try:
        session = Session(login, agent_client.SCRIPT)
    except NoGreeting as problem:
        why = problem.why
    else:
        if session.greeting == _AGENT:
            return agent_client.AgentTarget(login, session)
        session.close()
        why = "It speaks another version of the protocol."
    raise Problem(
        f"The agent on {login.host} cannot be used.",
        why,
        "Install this version of lpreserver there, or add the target with --transport auto.",
    )
