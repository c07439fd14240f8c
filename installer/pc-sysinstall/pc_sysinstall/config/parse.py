"""A whole configuration file."""

from beadm.model import NAME
from pc_sysinstall.config import keys
from pc_sysinstall.config.disks import parse_disks
from pc_sysinstall.config.lines import Line, Remarks, split_lines
from pc_sysinstall.config.model import Config, Source
from pc_sysinstall.config.network import parse_network
from pc_sysinstall.config.restore import parse_restore
from pc_sysinstall.config.users import parse_users
from pc_sysinstall.config.values import Scope, choice, matching, yes_or_no

_MODE = choice(
    "fresh", "zfsrestore", "upgrade", "extract", refused={"zfsrestoreiscsi": keys.NOT_ISCSI}
)
_FREEBSD_MEDIA = ("dvd", "usb", "livecd", "livezfs")
_FREEBSD_PACKAGES = ("uzip", "split", "dist", "zfs", "livecd", "livezfs")
_NOT_RSYNC = dict.fromkeys(("rsync", "image"), keys.NOT_RSYNC)
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
HOSTNAME = matching(rf"(?=.{{1,64}}$){_LABEL}(\.{_LABEL})*", "a host name")
POOL = matching(
    r"(?!mirror|raidz|draid|spare|log$|logs$|cache$|special$|dedup$)[A-Za-z][\w.:-]{0,63}",
    "a pool name",
)
_PACKAGE = matching(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:\w+)?", "the name of a Debian package")
_ABSOLUTE = matching(r"/.*", "an absolute path")

_URL = matching(r"(https?|ftp)://\S+", "an http, https or ftp address")
_XKB = matching(r"[\w,+-]+", "a keyboard name")


def parse(text: str, remarks: Remarks) -> Config:
    """Where `remarks` gets an error, the result holds a default in that place."""
    lines = list(split_lines(text, remarks))
    for line in (line for line in lines if line.value):
        if line.key in keys.IGNORED:
            remarks.warn(line.number, f"{line.key} is ignored: {keys.IGNORED[line.key]}")
        elif line.key in keys.REFUSED:
            remarks.error(line.number, f"{line.key}: {keys.REFUSED[line.key]}")

    def among(wanted: tuple[str, ...]) -> list[Line]:
        return [line for line in lines if line.key in wanted]

    repeated = {*keys.OF_DISKS, *keys.OF_USERS, *keys.COMMANDS}
    scope = Scope((line for line in lines if line.key not in repeated), remarks)
    mode = scope.get("installMode", _MODE, "")
    is_restore = mode == "zfsrestore"
    if unheeded := _unheeded(lines, is_restore):
        shown = ", ".join(dict.fromkeys(line.key for line in unheeded))
        why = "all that comes from the backup" if is_restore else "it is no zfsrestore"
        remarks.warn(unheeded[0].number, f"installMode={mode} ignores {shown}: {why}")
        lines = sorted(set(lines) - set(unheeded))
        scope = Scope((line for line in lines if line.key not in repeated), remarks)
    required = {"": "installMode", "upgrade": "zpoolName", "extract": "installLocation"}.get(mode)
    if required and not scope.number(required):
        remarks.error(scope.number("installMode"), f"{required} is missing")
    disk_lines = among(keys.OF_DISKS)
    if mode in ("upgrade", "extract") and disk_lines:
        remarks.warn(disk_lines[0].number, f"installMode={mode} ignores the disk blocks")
        disk_lines = []
    ashift = scope.get("ashift", matching(r"9|1[0-6]", "a number from 9 to 16"), "12")

    config = Config(
        mode=mode,
        location=scope.get("installLocation", _ABSOLUTE, ""),
        is_interactive=scope.get("installInteractive", yes_or_no, False),
        is_quiet=scope.get("installQuiet", yes_or_no, False),
        source=_source(scope),
        restore=parse_restore(scope) if is_restore else None,
        packages=scope.words("installPackages", _PACKAGE),
        pool=scope.get("zpoolName", POOL, "zroot"),
        environment=scope.get("beName", matching(NAME.pattern, "a name for an environment"), ""),
        ashift=int(ashift),
        disks=parse_disks(disk_lines, remarks),
        hostname=scope.get("hostname", HOSTNAME, ""),
        network=parse_network(scope),
        root_password=scope.password("rootPass", "rootEncPass"),
        users=parse_users(among(keys.OF_USERS), remarks),
        time_zone=scope.get("timeZone", matching(r"[\w+-]+(/[\w+-]+)*", "a time zone"), ""),
        uses_ntp=scope.get("enableNTP", yes_or_no, True),
        language=scope.get("localizeLang", matching(r"[\w.@-]+", "a language"), ""),
        key_layout=scope.get("localizeKeyLayout", _XKB, "").lower(),
        key_model=scope.get("localizeKeyModel", _XKB, ""),
        key_variant=scope.get("localizeKeyVariant", _XKB, ""),
        commands=tuple(line for line in among(keys.COMMANDS) if line.value),
        lines={key: line.number for (key, _), line in scope.lines.items()},
    )
    _check_whole(config, remarks)
    return config


def _unheeded(lines: list[Line], is_restore: bool) -> list[Line]:
    if not is_restore:
        return [line for line in lines if line.key in keys.OF_RESTORES and line.value]
    known = {*keys.HEEDED_BY_RESTORES, *keys.OF_DISKS, *keys.IGNORED, *keys.REFUSED}
    return [line for line in lines if line.key not in known]


def _source(scope: Scope) -> Source:
    remarks = scope.remarks
    medium = scope.get(
        "installMedium", choice("local", "ftp", *_FREEBSD_MEDIA, refused=_NOT_RSYNC), ""
    )
    kind = scope.get(
        "packageType", choice("tar", "pkg", *_FREEBSD_PACKAGES, refused=_NOT_RSYNC), ""
    )
    if medium in _FREEBSD_MEDIA or kind in _FREEBSD_PACKAGES:
        number = scope.number("installMedium" if medium in _FREEBSD_MEDIA else "packageType")
        remarks.warn(number, "that is a FreeBSD medium; the default source is used")
        return Source(number, False, "")

    if not medium and (scope.number("ftpPath") or scope.number("localPath")):
        medium = "ftp" if scope.number("ftpPath") else "local"
    key = "ftpPath" if medium == "ftp" else "localPath"
    folder = scope.get(
        key, lambda text: _without_login(text) if medium == "ftp" else _ABSOLUTE(text), ""
    )
    file = scope.get("installFile", str, "")
    is_archive = kind == "tar" or bool(file and not kind)
    needed = ["installFile"] * is_archive + [key] * (is_archive or medium == "local")
    for absent in (name for name in needed if not scope.number(name)):
        remarks.error(
            scope.number("packageType") or scope.number("installMedium"), f"{absent} is missing"
        )
    if is_archive:
        location = f"{folder.rstrip('/')}/{file}" if folder and file else ""
        return Source(scope.number("installFile"), True, location)
    return Source(scope.number(key), False, folder)


def _without_login(text: str) -> str:
    if "@" in text.partition("://")[2].partition("/")[0]:
        raise ValueError("an address with a login would put that in the log")
    return _URL(text)


def _check_whole(config: Config, remarks: Remarks) -> None:
    roots = [part for disk in config.disks for part in disk.parts if part.is_root]
    for extra in roots[1:]:
        remarks.error(extra.line, f"/ is on line {roots[0].line} already")
    if config.mode in ("fresh", "zfsrestore") and not roots and not remarks.errors:
        remarks.error(0, "no partition holds /; add one such as: disk0-part=ZFS 0 /")
    if config.restore:
        for part in (part for disk in config.disks for part in disk.parts if not part.is_swap):
            if not part.is_root:
                remarks.error(part.line, "a restore makes one pool, the one that holds /")
            elif part.mounts[1:] or part.mounts[0].properties:
                remarks.warn(part.line, "the datasets and their properties come from the backup")
        return
    admins = [u for u in config.users if u.password and "sudo" in (u.group, *u.groups)]
    if not config.root_password and not admins:
        remarks.warn(0, "neither root nor a member of wheel has a password")
