"""Checking a whole configuration against this machine, before any disk is written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import Config
from pc_sysinstall.plan.layout import Layout, disk_names, plan_layout
from pc_sysinstall.plan.machine import observe_machine, rehearse_properties
from pc_sysinstall.sources import Provider, provider_for
from pc_sysinstall.system import region, software
from pc_sysinstall.system.commands import check_commands
from zfscore.errors import Problem
from zfscore.shell import is_installed

_FOR_DISKS = {"sfdisk": "fdisk", "mkfs.vfat": "dosfstools", "udevadm": "udev"}


class Job(NamedTuple):
    config: Config
    layout: Layout
    source: Provider


def check(config: Config, scratch: Path, remarks: Remarks) -> Job:
    layout = check_disks(config, remarks) if config.disks else Layout()
    if config.mode == "extract" and config.location:
        _check_location(config, remarks)
    check_commands(config, remarks)

    source = provider_for(config.source, scratch)
    is_virtual = software.is_virtual_machine()
    # A download is a long wait for the errors that are known already.
    is_local = source.location.startswith("/")
    if is_local or not remarks.errors:
        with noting(remarks, config.source.line):
            source.check(
                lambda have: software.missing_packages(config, have, is_virtual=is_virtual)
            )
    region.resolve(config, [source.preview, Path("/")], remarks)
    return Job(config, layout, source)


def check_disks(config: Config, remarks: Remarks) -> Layout:
    layout = Layout()
    for program in (program for program in _FOR_DISKS if not is_installed(program)):
        remarks.error(0, f"{program} is missing here; run: apt install {_FOR_DISKS[program]}")
    with noting(remarks, 0):
        layout = plan_layout(config, observe_machine(disk_names(config)), remarks)
        for pool in layout.pools:
            rehearse_properties(pool, remarks)
    return layout


@contextmanager
def noting(remarks: Remarks, line: int) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        cause = ": ".join(filter(None, [problem.what.rstrip("."), problem.why]))
        remarks.error(
            line, f"{cause.rstrip('.')}. {problem.try_next}" if problem.try_next else cause
        )


def _check_location(config: Config, remarks: Remarks) -> None:
    line = config.line_of("installLocation")
    if not Path(config.location).is_dir():
        remarks.error(line, f"{config.location} is not a folder")
    elif any(files for _, _, files in os.walk(config.location)):
        remarks.error(line, f"{config.location} holds files, which would be overwritten")
