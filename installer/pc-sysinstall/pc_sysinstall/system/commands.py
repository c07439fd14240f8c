"""The run* keys."""

import os
from pathlib import Path

from pc_sysinstall.config.lines import Remarks
from pc_sysinstall.config.model import Config
from pc_sysinstall.target import Target
from zfscore.locks import run_folder


def check_commands(config: Config, remarks: Remarks) -> None:
    for line in config.commands:
        if line.key.endswith("Script") and not Path(line.value).is_file():
            remarks.error(line.number, f"{line.key}: {line.value} does not exist")


def run_commands(target: Target, config: Config, stage: str) -> None:
    """`stage` is PreExtract, PrePkg or nothing. Before the extraction, all run outside."""
    kinds = [f"run{stage}{kind}" for kind in ("Command", "Script", "ExtCommand")]
    for line in (line for line in config.commands if line.key in kinds):
        what = f"{line.key} on line {line.number}"
        target.log.step(f"Running {what}")
        # In a file, since a command line is public and a command may hold a password.
        script = (
            Path(line.value).read_bytes() if line.key.endswith("Script") else line.value.encode()
        )
        script = script if script.startswith(b"#!") else b"#!/bin/sh\n" + script
        interpreter = (
            script.partition(b"\n")[0][2:].decode(errors="replace").strip().split(maxsplit=1)
        )
        if stage == "PreExtract" or line.key.endswith("ExtCommand"):
            file = run_folder() / "pc-sysinstall-script"
            try:
                file.write_bytes(script)
                target.log.run(
                    what, [*interpreter, str(file)], "", {**os.environ, "FSMNT": str(target.root)}
                )
            finally:
                file.unlink()
        else:
            target.write("run/pc-sysinstall-script", script, 0o600)
            target.run(*interpreter, "/run/pc-sysinstall-script", what=what)
