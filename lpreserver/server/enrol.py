"""Giving a client its place on this server, and taking its key away again."""

import pwd
import re
import shlex
from typing import NamedTuple

from lpreserver import lastrun, store
from lpreserver.config.edit import editing
from lpreserver.config.model import Client, Config
from lpreserver.config.read import check_apart
from lpreserver.cron import suite_command
from lpreserver.replication import stamps
from lpreserver.replication.state import GUARDS, MINIMAL_RIGHTS
from lpreserver.server import authorized, upkeep
from zfscore import lzc, names
from zfscore.errors import Problem
from zfscore.listing import list_tree, no_such_dataset
from zfscore.shell import LOCAL, Command, attempt, options, run

_RIGHTS = ",".join([*MINIMAL_RIGHTS, "canmount", *GUARDS, "encryption"])
# Empty snapshots and datasets cost the pool space that no quota counts.
_LIMITS = {"snapshot_limit": "1000000", "filesystem_limit": "10000"}


class Enrolment(NamedTuple):
    client: Client
    commands: list[Command]
    # For the account's authorized_keys; empty if no key was given.
    key_line: str
    # The one that it had, if that is another.
    former_account: str


def agent_arguments(home: str) -> list[str]:
    return ["agent", "--root", home, "--append-only"]


def plan_enrolment(config: Config, client: Client, key: str, quota: int | None) -> Enrolment:
    home, parent = client.dataset, names.parent_of(client.dataset)
    check_apart([home, *(other.dataset for other in config.clients)])
    account = authorized.account_named(client.account)
    if not account.pw_uid:
        raise Problem("The account must not be root.", "ZFS would not hold it to its limits.")
    if not parent:
        raise Problem("A client needs a dataset of its own.", try_next=f"Use {home}/NAME.")
    tree = list_tree([parent, home], [stamps.OWNER, "mounted"], recursive=False, history=False)
    if parent not in tree:
        raise no_such_dataset(parent)
    if any(stamps.OWNER in dataset.properties for dataset in tree.values()):
        raise Problem(f"{home} is part of a replica.", try_next="Name the dataset above it.")
    if home in tree and tree[home].properties.get("mounted") == "yes":
        raise Problem(
            f"{home} is mounted, and a client's dataset never is.",
            try_next=f"To unmount it for good: zfs set mountpoint=none {shlex.quote(home)}",
        )

    properties = GUARDS | ({} if config.client_in(home) else _LIMITS)
    properties |= {} if quota is None else {"quota": str(quota or "none")}
    settings = [f"{name}={value}" for name, value in properties.items()]
    commands: list[Command] = [
        ["zfs", "set", *settings, home]
        if home in tree
        else ["zfs", "create", *options("-o", properties), home],
        ["zfs", "allow", "-u", client.account, _RIGHTS, home],
    ]
    if key:
        for line in authorized.lines_of(account):
            if _has_key(line, key) and " --root " in line and not _is_for(line, home):
                raise Problem(
                    "That key is confined to another dataset already.",
                    f"sshd would go by this line: {line.partition(key.split()[0])[0].strip()}",
                    "Remove that client first, or give this one another --account.",
                )
    forced = authorized.forced([*suite_command(), *agent_arguments(home)])
    old = config.client_in(home)
    former = old.account if old and old.account != client.account else ""
    if former and not (key or client.login):
        raise Problem("With another account, the client needs its key again.", "", "Add --key.")
    return Enrolment(client, commands, key and f"{forced} {key}", former)


def loopholes(client: Client) -> list[Problem]:
    """Whoever can log in to the account in another way can destroy every client's backups."""
    account = authorized.account_named(client.account)
    what = f"Whoever has a shell as {client.account} can destroy the backups in {client.dataset}."
    found = []
    lines = (line.strip() for line in authorized.lines_of(account))
    if any(line[:1] not in "#" and 'command="' not in line for line in lines):
        why = f"{authorized.file_of(account)} has a key that is not confined."
        found.append(Problem(what, why, "Remove that, or choose another --account."))
    if attempt(["passwd", "--status", client.account]).output.split()[1:2] in (["P"], ["NP"]):
        found.append(Problem(what, "It has a password.", f"Run: usermod -p '*' {client.account}"))
    return found


def enrol(enrolment: Enrolment, key: str) -> None:
    client = enrolment.client
    if enrolment.former_account:
        _lock_out(enrolment.former_account, client.dataset)
    for command in enrolment.commands:
        run(LOCAL, *command)
    with editing() as editor:
        editor.put_client(client)
    # The first mark must be there before the key works.
    upkeep.tend(client._replace(keep=None))
    upkeep.announce_retention(client)
    if key:
        # An earlier line with the same key, as `keyexchange` writes, would leave it unconfined.
        authorized.replace_lines(
            authorized.account_named(client.account),
            lambda line: _has_key(line, key) or _is_for(line, client.dataset),
            [enrolment.key_line],
        )


def dismiss(client: Client) -> None:
    _lock_out(client.account, client.dataset)
    with editing() as editor:
        editor.remove_client(client.dataset)
    for kind in ("client", "pull"):
        store.forget(lastrun.id_of(kind, client.dataset))


def _has_key(line: str, key: str) -> bool:
    return key.split()[1] in line.split()


def _is_for(line: str, home: str) -> bool:
    """Also a line that was written by hand, or is not append-only."""
    return bool(re.search(rf" --root[ =]'?{re.escape(home)}/?'?(?: --|\")", line))


def _lock_out(name: str, home: str) -> None:
    # An account that has been deleted can do nothing.
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        return
    authorized.replace_lines(account, lambda line: _is_for(line, home), [])
    if lzc.exists(home):
        run(LOCAL, "zfs", "unallow", "-u", name, home)
    # A session that is open would outlive its key line.
    agents = rf" agent .*--root[ =]{home.replace('.', '[.]')}( --|$)"
    attempt(["pkill", "--signal", "KILL", "--uid", name, "--full", agents])
