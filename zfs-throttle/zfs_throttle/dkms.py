"""Making DKMS build the zfs module with the patch, or without it again."""

import hashlib
import os
import re
import shutil
import tempfile
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from zfs_throttle import initramfs, parameters
from zfscore.errors import Problem
from zfscore.files import ensure_file, read_or_empty
from zfscore.shell import LOCAL, attempt, run

_TREE = Path("/var/lib/dkms/zfs")
_WORKSHOP = _TREE.with_name(".zfs-throttle")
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
_APPLIED = re.compile(rb"(?m)^zfs-throttle applied (\w+)")
_MODULES = ("spl", "zfs")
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
        return parameters.UNIT in self._installed("zfs", "-Fparm")

    def is_built(self, *, patched: bool) -> bool:
        log = read_or_empty(self.folder / "log/make.log")
        applied = _APPLIED.search(log)
        wanted = hashlib.sha256(_patch()).hexdigest().encode() if patched else None
        return bool(log) and (applied and applied[1]) == wanted and not self.flaw(self.folder)

    def flaw(self, folder: Path) -> str:
        """DKMS neither checks its copy of a module nor stops when signing fails."""
        for name in _MODULES:
            installed = Path(self._installed(name, "-n"))
            built = str(folder / "module" / installed.name)
            if attempt(["modinfo", "-Fvermagic", built]).output.split()[:1] != [self.kernel]:
                return f"{installed.name} is missing or damaged."
            if self._installed(name, "-Fsigner") and not _modinfo("-Fsigner", built):
                return f"{installed.name} is not signed, unlike the one in use."
        return ""

    def fits(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            _lay_out(Path(folder))
            source = _TREE / self.version / "source"
            return not attempt(["sh", f"{folder}/{_HOOK.name}", "fits", str(source)]).status

    def put_in_place(self) -> None:
        """`dkms install --force` would delete the old module first, and a power cut leave none."""
        for name in _MODULES:
            installed = Path(self._installed(name, "-n"))
            ensure_file(installed, (self.folder / "module" / installed.name).read_bytes())
        run(LOCAL, "depmod", self.kernel)
        initramfs.update(self.kernel)

    def _installed(self, module: str, option: str) -> str:
        return _modinfo("-k", self.kernel, option, module)


def builds() -> list[Build]:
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
    _lay_out(_HOME)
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
    """In a tree of its own, since DKMS would forget the old build before it has a new one."""
    shutil.rmtree(_WORKSHOP, ignore_errors=True)
    _WORKSHOP.mkdir()
    command = ["dkms", "build", "--dkmstree", str(_WORKSHOP), f"zfs/{build.version}"]
    outcome = attempt([*command, "-k", f"{build.kernel}/{build.architecture}"])
    result = _WORKSHOP.joinpath("zfs", *build)
    if outcome.status or build.flaw(result):
        raise Problem(
            f"DKMS could not build zfs for {build.kernel}, which keeps the module that it had.",
            outcome.errors.strip() if outcome.status else build.flaw(result),
            "Run this command again when that is mended.",
        )
    run(LOCAL, "sync", "--file-system", str(result))
    build.folder.parent.mkdir(exist_ok=True)
    if build.folder.exists():
        build.folder.rename(_WORKSHOP / "old")
    result.rename(build.folder)
    shutil.rmtree(_WORKSHOP)


def _lay_out(folder: Path) -> None:
    script = resources.files("zfs_throttle").joinpath("dkms-hook").read_bytes()
    ensure_file(folder / "module.patch", _patch())
    ensure_file(folder / _HOOK.name, script, 0o755)


def _modinfo(*arguments: str) -> str:
    return run(LOCAL, "modinfo", *arguments).strip()


def _patch() -> bytes:
    return resources.files("zfs_throttle_patches").joinpath("1-module.patch").read_bytes()


def _overrides() -> str:
    return os.fsdecode(read_or_empty(_OVERRIDES))
