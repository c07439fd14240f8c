"""The questions for a new system."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import click

from pc_sysinstall import regions
from pc_sysinstall.config.parse import HOSTNAME
from pc_sysinstall.config.users import ACCOUNT
from pc_sysinstall.wizard.asking import ask, heading, new_secret
from pc_sysinstall.wizard.storage import ask_datasets, ask_pool


def one_of(known: Collection[str], query: str) -> Callable[[str], str]:
    """If this system lacks the list, the installer checks the answer against the new one's."""
    spelled = {name.lower(): name for name in known}

    def check(typed: str) -> str:
        if spelled and typed.lower() not in spelled:
            near = [name for lower, name in spelled.items() if typed.lower() in lower][:8]
            raise ValueError(
                f"Perhaps: {', '.join(near)}" if near else f"See: pc-sysinstall {query}"
            )
        return spelled.get(typed.lower(), typed)

    return check


def ask_installation(keyboard: str) -> Iterator[str]:
    yield "installMode=fresh"
    pool = ask_pool("tank")
    mounts = ask_datasets(pool.name)
    is_encrypted = click.confirm("\nEncrypt it? Each start then asks for a passphrase")
    yield from pool.lines(mounts, new_secret("Passphrase", 8) if is_encrypted else "")

    heading("System")
    zones = [*regions.time_zones(Path("/"))]
    yield f"hostname={ask('Host name', HOSTNAME, 'debian')}"
    yield f"timeZone={ask('Time zone', one_of(zones, 'list-tzones'), 'UTC')}"
    yield f"localizeKeyLayout={keyboard}"
    yield f"installPackages={ask('More packages, such as task-gnome-desktop', str, '')}"
    yield f"userName={ask('Your user name, which may use sudo', ACCOUNT)}"
    yield from (f"userPass={new_secret('Your password')}", "userGroups=wheel", "commitUser")
