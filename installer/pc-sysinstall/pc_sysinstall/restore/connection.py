"""Reaching the backup that a configuration names."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from lpreserver.replication.targets.connect import connect_to_read
from lpreserver.replication.targets.link import Link
from lpreserver.replication.targets.ssh import OWN, LoginRefused
from lpreserver.restore import access
from lpreserver.restore.backup import read_backup
from lpreserver.restore.state import Archive
from lpreserver.restore.tree import reader
from pc_sysinstall.config.model import Restore
from zfscore.errors import Problem


def open_link(spec: Restore) -> Link:
    """Connected already. On a terminal it asks for the password if no key is accepted."""
    login, credentials = spec.login, OWN
    if login:
        if not spec.host_key and not access.trusted_host_keys(login):
            offered = ", ".join(access.offered_host_keys(login))
            raise Problem(
                f"The host key of {login.host} is not known",
                f"whoever answers there has {offered}",
                "If the recovery sheet has one of them, set it as sshHostKey.",
            )
        key = Path(spec.key) if spec.key else None
        if key and not key.is_file():
            raise Problem(f"The sshKey {key} does not exist")
        advice = "Check sshUser, and sshKey or sshPass."
        credentials = access.credentials_for(login, spec.host_key, key, spec.password, advice)
    link = Link(lambda: connect_to_read(login, credentials))
    try:
        link.open()
    except LoginRefused:
        if spec.password or not sys.stdin.isatty():
            raise
        password = click.prompt(f"Password of {login}", hide_input=True, err=True)
        return open_link(replace(spec, password=password))
    return link


def find_archive(link: Link, dataset: str) -> Archive:
    backup = read_backup(link.target, dataset)
    if not backup or not backup.is_replica:
        there = link.target.replicas()
        # The paper leaves out the pool's name.
        meant = [name for name in there if name.partition("/")[2] == dataset]
        backup = read_backup(link.target, meant[0]) if len(meant) == 1 else None
        if not backup:
            others = f"there are: {', '.join(there[:20])}" if there else "nor any other"
            raise Problem(f"There is no backup {dataset}", others)
    return Archive(backup, reader(link))
