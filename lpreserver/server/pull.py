"""Fetching from a client that has no key for this server.

The server logs in and runs `lpreserver offer` there. That is the usual sending side, and this
end of the session is the usual append-only agent, so a pull trusts the client no more than a push.
"""

import os
import shlex
import subprocess
from contextlib import closing

from lpreserver import lastrun, log
from lpreserver.config.model import Client, short_host_name
from lpreserver.cron import suite_command
from lpreserver.replication.report import Watcher
from lpreserver.replication.targets import protocol
from lpreserver.replication.targets.ssh import Session
from lpreserver.replication.vigil import Vigil, WindowClosed
from lpreserver.server import authorized
from lpreserver.server.enrol import agent_arguments
from lpreserver.timing import Window
from zfscore.errors import Problem
from zfscore.locks import locked
from zfscore.shell import environment, last_words

_FAREWELL_SECONDS = 60


def offer_command(client: Client) -> list[str]:
    return ["lpreserver", "offer", client.source, "--to", short_host_name()]


def pull(client: Client, window: Window | None = None) -> tuple[str, list[Problem]]:
    """Returns what the client said, and the failures."""
    job_id, said, outcome = lastrun.id_of("pull", client.dataset), "", ""
    with locked(job_id, f"The pull into {client.dataset}"):
        run, failures = lastrun.begin(job_id), list[Problem]()
        try:
            said = _fetch(client, job_id, window)
        except WindowClosed as problem:
            said, outcome = problem.what, "paused"
        except Problem as problem:
            log.error(problem)
            failures.append(problem)
        lastrun.end(job_id, run, failures, outcome)
    log.info(f"pull into {client.dataset}: {outcome or ('failed' if failures else 'ok')}")
    return said, failures


def _fetch(client: Client, job_id: str, window: Window | None) -> str:
    assert client.login
    # A dataset's name has no character that is special inside double quotes.
    script = "exec " + " ".join(f'"{word}"' for word in offer_command(client))
    with (
        closing(Session(client.login, script)) as session,
        Vigil(job_id, client.timeout, window, session.interrupt, Watcher()) as vigil,
    ):
        if session.greeting != ["offer", protocol.VERSION, client.source]:
            raise Problem(
                f"{client.login} does not offer {client.source}.",
                f"It answers with {' '.join(session.greeting)[:200]!r}.",
                f"Its key line must force: {shlex.join(offer_command(client))}",
            )
        complaint = _receive(client, session, vigil)
        session.end_input()
        status, said = session.ending(_FAREWELL_SECONDS)
    if status == 0:
        return said
    if vigil.verdict:
        raise vigil.verdict
    what = f"{client.source} was not pulled from {client.login.host}."
    raise Problem(what, complaint or said.replace("ERROR: ", "") or "The link was lost.")


def _receive(client: Client, session: Session, vigil: Vigil) -> str:
    """Returns the agent's complaint, if it has one."""
    account = authorized.account_named(client.account)
    with open(os.memfd_create("agent"), "wb") as complaints:
        agent = subprocess.Popen(
            [*suite_command(), *agent_arguments(client.dataset)],
            stdin=session.output,
            stdout=session.input,
            stderr=complaints,
            cwd="/",
            env=environment(),
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
        )
        vigil.follow(agent.pid)
        agent.wait()
        return last_words(complaints.fileno()).replace("ERROR: ", "")
