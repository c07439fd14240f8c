"""A configuration, as immutable values. Each `line` is where the file says it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lpreserver.config.model import Login
from lpreserver.restore.moments import Moment
from pc_sysinstall.config.lines import Line


@dataclass(frozen=True)
class MountSpec:
    path: str
    properties: Mapping[str, str]


@dataclass(frozen=True)
class VdevSpec:
    # "" for the data itself; otherwise log, cache or spare.
    role: str
    # "" for a stripe; otherwise mirror or raidz1 to raidz3.
    shape: str
    disks: tuple[str, ...]


@dataclass(frozen=True)
class PartSpec:
    line: int
    is_swap: bool
    is_encrypted: bool
    # 0 takes the rest of the disk.
    size_mib: int
    mounts: tuple[MountSpec, ...] = ()
    # The block's own disk is the first of the first.
    vdevs: tuple[VdevSpec, ...] = ()
    passphrase: str = field(default="", repr=False)

    @property
    def is_root(self) -> bool:
        return any(mount.path == "/" for mount in self.mounts)


@dataclass(frozen=True)
class DiskSpec:
    line: int
    device: str
    parts: tuple[PartSpec, ...]


@dataclass(frozen=True)
class Password:
    text: str = field(repr=False)
    is_hashed: bool


@dataclass(frozen=True)
class User:
    line: int
    name: str
    comment: str
    password: Password | None
    shell: str
    home: str
    group: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Network:
    # The addresses of each interface. With none, every wired one configures itself.
    addresses: Mapping[str, tuple[str, ...]]
    uses_dhcp: bool
    uses_slaac: bool
    routers: tuple[str, ...]
    name_servers: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    line: int
    is_archive: bool
    # A path or URL. For a mirror, nothing means Debian's own.
    location: str


@dataclass(frozen=True)
class Restore:
    # None for a pool on this machine.
    login: Login | None
    dataset: str
    key: str = ""
    password: str = field(default="", repr=False)
    host_key: str = ""
    moment: Moment | None = None
    with_history: bool = True
    allow_missing: bool = False


@dataclass(frozen=True)
class Config:
    mode: str
    location: str
    is_interactive: bool
    is_quiet: bool
    source: Source
    restore: Restore | None
    packages: tuple[str, ...]
    pool: str
    environment: str
    ashift: int
    disks: tuple[DiskSpec, ...]
    hostname: str
    network: Network
    root_password: Password | None
    users: tuple[User, ...]
    time_zone: str
    uses_ntp: bool
    language: str
    key_layout: str
    key_model: str
    key_variant: str
    commands: tuple[Line, ...] = field(repr=False)
    # The line of each global key that is set.
    lines: Mapping[str, int]

    def line_of(self, key: str) -> int:
        return self.lines.get(key, 0)
