"""Making DKMS build the zfs module with the patch, or without it again."""

import hashlib
import os
import re
import shutil
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from zfs_throttle import initramfs, parameters
from zfscore.errors import Problem
from zfscore.files import ensure_file, read_or_empty
from zfscore.shell import LOCAL, attempt, run

_TREE = Path("/var/lib/dkms/zfs")
_OVERRIDES = Path("/etc/dkms/zfs.conf")
# Copies, so that builds do not depend on this program, or on Python.
_HOME = Path("/etc/dkms/zfs-throttle")
_HOOK = _HOME / "hook"
# DKMS looks for POST_INSTALL below /usr/src/zfs-VERSION, wherever that may really be.
_BLOCK = f"""\
# BEGIN zfs-throttle 1
if [ -x {_HOOK} ]; then
    MAKE[0]="{_HOOK} make -j${{parallel_jobs:-1}} KERNELRELEASE=$kernelver"
    POST_INSTALL="{"../" * 8}{_HOOK} report \
$dkms_tree/zfs/$PACKAGE_VERSION/$kernelver/$arch/log/make.log"
fi
# END zfs-throttle
"""
_ANY_BLOCK = re.compile(r"(?ms)^# BEGIN zfs-throttle\b.*?^# END zfs-throttle[^\n]*\n?")
_CLASH = re.compile(r"(?m)^[^#\n]*\b(MAKE|POST_INSTALL)(\[\d+\])?=")


class Build(NamedTuple):
    """The zfs module that DKMS has installed for one kernel."""

    version: str
    kernel: str
    architecture: str

    @property
    def folder(self) -> Path:
        return _TREE.joinpath(*self)

    @property
    def has_headers(self) -> bool:
        return Path("/lib/modules", self.kernel, "build").exists()

    def is_patched(self) -> bool:
        return parameters.UNIT in attempt(["modinfo", "-k", self.kernel, "-Fparm", "zfs"]).output

    def is_built(self, *, patched: bool) -> bool:
        log = read_or_empty(self.folder / "log/make.log")
        if patched:
            return f"zfs-throttle applied {hashlib.sha256(_patch()).hexdigest()}".encode() in log
        return self.folder.exists() and b"zfs-throttle applied" not in log

    def fits(self) -> bool:
        return not attempt([str(_HOOK), "fits", str(_TREE / self.version / "source")]).status


def builds() -> list[Build]:
    # Unlike `dkms status`, the links outlast a build that was interrupted.
    found = (Build(*link.readlink().parts[-3:]) for link in sorted(_TREE.glob("kernel-*")))
    return [build for build in found if Path("/lib/modules", build.kernel, "kernel").exists()]


def is_hooked() -> bool:
    return _HOOK.exists() and bool(_ANY_BLOCK.search(_overrides()))


def check_overrides() -> None:
    for file in _OVERRIDES.parent.glob("zfs*.conf"):
        if clash := _CLASH.search(_ANY_BLOCK.sub("", os.fsdecode(file.read_bytes()))):
            raise Problem(
                f"{file} sets {clash[1]}, which the patch needs for itself.",
                "Nothing was changed.",
                "Remove that line, and try again.",
            )


def hook() -> None:
    ensure_file(_HOME / "module.patch", _patch())
    ensure_file(_HOOK, resources.files("zfs_throttle").joinpath("dkms-hook").read_bytes(), 0o755)
    others = _ANY_BLOCK.sub("", _overrides())
    ensure_file(_OVERRIDES, others + "\n" * (others[-1:] not in "\n") + _BLOCK)


def unhook() -> None:
    if (others := _ANY_BLOCK.sub("", _overrides())).strip():
        ensure_file(_OVERRIDES, others)
    else:
        _OVERRIDES.unlink(missing_ok=True)
    if _HOME.exists():
        shutil.rmtree(_HOME)


def compile_module(build: Build) -> None:
    """Leaves the installed module as it is."""
    target = f"{build.kernel}/{build.architecture}"
    outcome = attempt(["dkms", "build", "--force", f"zfs/{build.version}", "-k", target])
    if outcome.status:
        raise Problem(
            f"DKMS could not build zfs for {build.kernel}, which keeps the module that it had.",
            outcome.errors.strip(),
            "Run this command again when that is mended.",
        )


def put_in_place(build: Build) -> None:
    """`dkms install --force` would delete the old module first, and a power cut leave none."""
    for built in sorted((build.folder / "module").glob("*.ko*")):
        name = built.name.partition(".")[0]
        installed = Path(run(LOCAL, "modinfo", "-k", build.kernel, "-n", name).strip())
        if installed.name != built.name:
            raise Problem(f"DKMS built {built.name}, which cannot take the place of {installed}.")
        ensure_file(installed, built.read_bytes())
    run(LOCAL, "depmod", build.kernel)
    initramfs.update(build.kernel)


def _patch() -> bytes:
    return resources.files("zfs_throttle_patches").joinpath("1-module.patch").read_bytes()


def _overrides() -> str:
    return os.fsdecode(read_or_empty(_OVERRIDES))
