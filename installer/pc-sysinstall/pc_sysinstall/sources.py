"""Where the system's files come from. Each source proves itself before any disk is written."""

import re
import shutil
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from beadm import packages
from pc_sysinstall.config.model import Source
from pc_sysinstall.log import Log
from zfscore import mounts
from zfscore.errors import Problem
from zfscore.shell import attempt

SUITE = "trixie"
_COMPONENTS = "main,contrib,non-free-firmware"
# Where live-boot mounts the lower of the two layers that installer/iso/build makes.
_ON_MEDIUM = Path("/run/live/rootfs/1-system.squashfs")
# What the checks read from an archive.
_PREVIEWED = (
    *("etc/apt/", "usr/share/keyrings/", "var/lib/dpkg/status", "usr/lib/os-release"),
    *(
        "usr/share/zoneinfo/tzdata.zi",
        "usr/share/i18n/SUPPORTED",
        "usr/share/X11/xkb/rules/base.lst",
    ),
)

# The packages to add to those that a source has.
Wanted = Callable[[set[str]], Sequence[str]]


class Provider(Protocol):
    # A tree with the source's lists of time zones, languages and keyboards, if it has them.
    preview: Path
    location: str

    def check(self, wanted: Wanted) -> None: ...

    def unpack(self, root: Path, log: Log) -> None: ...

    def reachable_from(self, root: Path) -> AbstractContextManager[object]:
        """Lets apt in `root` get at the packages."""


class Mirror:
    def __init__(self, location: str, scratch: Path) -> None:
        self.preview = scratch
        self.location = location
        self._is_local = location.startswith("/")

    def check(self, wanted: Wanted) -> None:
        include = f"--include={','.join(wanted(set()))}"
        _prove(
            "The package mirror cannot be used", self._command("/dev/null", "--simulate", include)
        )

    def unpack(self, root: Path, log: Log) -> None:
        # The datasets' mount points are there already.
        log.run(
            "mmdebstrap",
            self._command(str(root), "--skip=check/empty", "--include=ca-certificates"),
        )

    def reachable_from(self, root: Path) -> AbstractContextManager[object]:
        if not self._is_local:
            return nullcontext()
        return mounts.mounted(self.location, root / self.location.lstrip("/"), flags=mounts.BIND)

    def _command(self, target: str, *options: str) -> list[str]:
        mirror = (
            Path(self.location).as_uri().replace("file:", "copy:")
            if self._is_local
            else self.location
        )
        common = [
            "--mode=root",
            "--variant=important",
            f"--components={_COMPONENTS}",
            "--arch=amd64",
        ]
        return ["mmdebstrap", *common, *options, SUITE, target, *filter(None, [mirror])]


class Archive:
    def __init__(self, location: str, scratch: Path) -> None:
        self.preview = scratch / "preview"
        self.location = location
        self._file = Path(location) if location.startswith("/") else scratch / "archive"

    def check(self, wanted: Wanted) -> None:
        self._read_preview()
        release = self.preview / "usr/lib/os-release"
        if not release.is_file() or "ID=debian" not in release.read_text(errors="replace").split():
            raise Problem(f"{self.location} is not the root of a Debian system")
        if missing := wanted(set(packages.installed(self.preview))):
            self._check_available(missing)

    def _read_preview(self) -> None:
        if not self.location.startswith("/"):
            self._download()
        unreadable = f"{self.location} cannot be read as an archive"
        # Listing reads it to its end, and so finds one that was cut short.
        members = _prove(unreadable, ["tar", "--list", "--file", str(self._file)]).splitlines()
        chosen = [
            m for m in members if m.removeprefix("./").startswith(_PREVIEWED) and m[-1] != "/"
        ]
        self.preview.mkdir()
        if chosen:
            extract = [
                "tar",
                "--extract",
                "--file",
                str(self._file),
                "--directory",
                str(self.preview),
            ]
            _prove(unreadable, [*extract, "--occurrence", "--files-from=-"], "\n".join(chosen))

    def _download(self) -> None:
        try:
            with (
                urllib.request.urlopen(self.location, timeout=60) as reply,
                self._file.open("wb") as file,
            ):
                shutil.copyfileobj(reply, file)
        except (OSError, ValueError) as error:
            raise Problem(f"{self.location} could not be downloaded", str(error)) from None

    def _check_available(self, missing: Sequence[str]) -> None:
        for folder in ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial"):
            (self.preview / folder).mkdir(parents=True, exist_ok=True)
        apt = ["apt-get", f"-oDir={self.preview}", "-oAPT::Sandbox::User=root"]
        apt.append(f"-oDir::State::status={self.preview}/var/lib/dpkg/status")
        failure = (
            f"The archive lacks {' '.join(missing)}, and its package sources do not supply them"
        )
        _prove(failure, [*apt, "update", "--error-on=any"])
        _prove(failure, [*apt, "install", "--simulate", "--no-install-recommends", *missing])

    def unpack(self, root: Path, log: Log) -> None:
        exact = [
            "--numeric-owner",
            "--preserve-permissions",
            "--xattrs",
            "--xattrs-include=*",
            "--acls",
        ]
        log.run(
            "tar", ["tar", "--extract", *exact, "--file", str(self._file), "--directory", str(root)]
        )

    def reachable_from(self, root: Path) -> AbstractContextManager[object]:
        return nullcontext()


class Medium(Archive):
    """The untouched system that the installer's medium carries beneath its own."""

    def _read_preview(self) -> None:
        for name in (name for name in _PREVIEWED if (self._file / name).exists()):
            (self.preview / name).parent.mkdir(parents=True, exist_ok=True)
            copy = ["cp", "-aT", str(self._file / name), str(self.preview / name)]
            _prove("The medium cannot be read", copy)

    def unpack(self, root: Path, log: Log) -> None:
        log.run("cp", ["cp", "--archive", "--no-target-directory", str(self._file), str(root)])


def provider_for(source: Source, scratch: Path) -> Provider:
    if not source.location and not source.is_archive and _ON_MEDIUM.is_dir():
        return Medium(str(_ON_MEDIUM), scratch)
    return (Archive if source.is_archive else Mirror)(source.location, scratch)


def _prove(failure: str, command: list[str], text: str = "") -> str:
    outcome = attempt(command, text)
    if outcome.status:
        lines = outcome.errors.splitlines()
        # After apt's own errors, mmdebstrap repeats its whole command line.
        errors = [line[3:] for line in lines if re.match(r"E: (?!setup failed|mmdebstrap)", line)]
        raise Problem(failure, "; ".join((errors or lines)[:3]))
    return outcome.output
