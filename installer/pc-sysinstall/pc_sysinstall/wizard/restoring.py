"""The questions for a restore."""

import time
from collections.abc import Iterator
from dataclasses import replace

import click

from lpreserver.config import values
from lpreserver.config.model import Login
from lpreserver.replication.targets.link import Link
from lpreserver.restore import access
from lpreserver.restore.backup import Entry
from lpreserver.restore.moments import Moment, parse_moment, written
from lpreserver.restore.state import Archive, Incomplete, State
from pc_sysinstall.config.model import Restore
from pc_sysinstall.config.parse import HOSTNAME
from pc_sysinstall.restore import connection, plan
from pc_sysinstall.wizard.asking import ask, choose, heading, position, say, show
from pc_sysinstall.wizard.storage import ask_pool
from zfscore import names
from zfscore.errors import Problem
from zfscore.terminal import echo_problem

_TIMES_SHOWN = 15


def ask_restore() -> Iterator[str]:
    spec, link = _connect()
    with link:
        archive = _ask_machine(link)
        state, label = _ask_time(archive)
    for note in state.notes:
        say(f"  {note}")
    default, old_name = _ask_environment(state), state.description.hostname
    pool = ask_pool(names.pool_of(state.top))
    passphrase = ""
    if any(entry.encryptionroot for entry, _ in state.members):
        question = f"Passphrase of {default.encryptionroot or 'the encrypted datasets'}"
        skippable = None if default.encryptionroot else ""
        passphrase = click.prompt(question, skippable, hide_input=True, show_default=False)
    say(f"\nKeep the name to take the place of {old_name}. Another makes a new machine like it.")
    hostname = ask("Host name", HOSTNAME, old_name)

    yield "installMode=zfsrestore"
    yield f"sshHost={spec.login.host if spec.login else 'local'}"
    if spec.login:
        yield from (f"sshPort={spec.login.port}", f"sshUser={spec.login.user}")
        yield from (f"sshHostKey={spec.host_key}", f"sshKey={spec.key}", f"sshPass={spec.password}")
    yield from (f"zfsRemoteDataset={archive.backup.root}", f"zfsRestoreTime={label}")
    yield from (f"hostname={hostname}", f"beName={names.leaf_of(default.name)}")
    if state.gaps:
        yield "zfsAllowMissing=yes"
    yield from pool.lines(passphrase=passphrase)


def _connect() -> tuple[Restore, Link]:
    heading("Backup server")
    say("For a backup disk that is imported here, its name is: local")
    host, port, user = None, "22", None
    while True:
        host = ask("Host", values.host, host)
        spec = Restore(None, "")
        try:
            if host.lower() != "local":
                port, user = str(ask("Port", values.port, port)), ask("User", values.user, user)
                spec = _ask_credentials(Login(host, user, int(port)))
            return spec, connection.open_link(spec)
        except Problem as problem:
            echo_problem(Problem(problem.what, problem.why))


def _ask_credentials(login: Login) -> Restore:
    # Only the one is trusted: an impostor could show the real server's key beside its own.
    offered = list(access.offered_host_keys(login))
    say("The server has these host keys. Compare them with your recovery sheet.")
    show(offered)
    number = ask("The one that is on it", lambda typed: position(typed, len(offered)))
    spec = Restore(login, "", host_key=offered[number])
    if key := ask("Key file, or nothing for a password", str, ""):
        return replace(spec, key=key)
    return replace(spec, password=click.prompt(f"Password of {login}", hide_input=True))


def _ask_machine(link: Link) -> Archive:
    backups = link.target.replicas()
    if not backups:
        raise Problem("There is no backup on that server")
    heading("Machine")
    rows = [f"{names.leaf_of(name):<20} {name}" for name in backups]
    return connection.find_archive(link, backups[choose("Backup", rows)])


def _ask_time(archive: Archive) -> tuple[State, str]:
    """The state, and the name of its snapshot unless it is the newest."""
    heading("Point in time")
    points = archive.points()[::-1]
    shown = points[:_TIMES_SHOWN]
    show(["The newest state", *(f"{written(p.created)}  {p.label}" for p in shown)])
    if points[_TIMES_SHOWN:]:
        say(f"      and more, back to {written(points[-1].created)}")

    def chosen(typed: str) -> tuple[State, str]:
        if typed.isdecimal():
            if not (number := position(typed, len(shown) + 1)):
                return _state_at(archive, None), ""
            typed = shown[number - 1].label
        state = _state_at(archive, parse_moment(typed, time.time()))
        return state, state.point.label if state.point else ""

    return ask("Number, or a time such as 2027-03-31 14:30", chosen, "1")


def _state_at(archive: Archive, moment: Moment | None) -> State:
    try:
        return archive.choose(moment)
    except Incomplete as problem:
        say(f"  {problem}")
        if not click.confirm("Take what is there"):
            raise ValueError("Choose another time.") from None
        return archive.choose(moment, allow_missing=True)


def _ask_environment(state: State) -> Entry:
    active = plan.default_environment(state)
    found = sorted(plan.environments(state).values(), key=lambda entry: entry is not active)
    if len(found) == 1:
        return active
    heading("Boot environment")
    return found[choose("The one to start", [names.leaf_of(entry.name) for entry in found])]
