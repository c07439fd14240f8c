"""The original installer's keys, and what becomes of those that mean nothing on Debian."""

import difflib
import re

COMMITS = ("commitDiskPart", "commitDiskLabel", "commitUser")
PASSWORDS = ("rootPass", "userPass", "encpass", "sshPass")
COMMANDS = tuple(
    f"run{stage}{kind}"
    for stage in ("PreExtract", "PrePkg", "")
    for kind in ("Command", "Script", "ExtCommand")
)
OF_DISKS = (
    *("disk0", "partition", "partscheme", "bootManager", "mirror", "commitDiskPart"),
    *("disk0-part", "encpass", "commitDiskLabel"),
)
OF_USERS = (
    *("userName", "userComment", "userPass", "userEncPass", "userShell", "userHome"),
    *("defaultGroup", "userGroups", "commitUser"),
)
OF_RESTORES = (
    *("sshHost", "sshUser", "sshPort", "sshKey", "sshPass", "sshHostKey"),
    *("zfsProps", "zfsRemoteDataset", "zfsRestoreTime", "zfsHistory", "zfsAllowMissing"),
)
# Beside the disk blocks. All else comes from the backup.
HEEDED_BY_RESTORES = (
    *OF_RESTORES,
    *("installMode", "installInteractive", "installQuiet", "hostname"),
    *("zpoolName", "beName", "ashift", "zfsForce4k"),
)
# Ignoring a misspelling of one of these would cost a question, a mirror, the way in or the
# right state.
TOO_GRAVE_TO_MISS = (
    *PASSWORDS,
    "rootEncPass",
    "userEncPass",
    "installInteractive",
    "mirror",
    "disk0-part",
    "sshHostKey",
    "zfsRestoreTime",
)
PER_INTERFACE = ("netSaveIP", "netSaveMask", "netSaveIPv6")
_GLOBAL = (
    *("installMode", "installLocation", "installInteractive", "installQuiet", "hostname"),
    *("installMedium", "packageType", "localPath", "ftpPath", "installFile", "installPackages"),
    *("zpoolName", "beName", "ashift", "zfsForce4k", "rootPass", "rootEncPass"),
    *("netSaveDev", *PER_INTERFACE, "netSaveDefaultRouter", "netSaveNameServer"),
    *("netSaveIPv6DefaultRouter", "netSaveIPv6NameServer", "timeZone", "enableNTP"),
    *("localizeLang", "localizeKeyLayout", "localizeKeyModel", "localizeKeyVariant"),
)
IGNORED = {
    "installType": "the result is always Debian",
    **dict.fromkeys(
        (
            *("installComponents", "distFiles", "pkgExt", "baseFlavor", "efiLoader", "mirrorbal"),
            *("localizePrune", "upgradeKeepDesktopProfile", "autoLoginUser"),
        ),
        "it is specific to FreeBSD or its desktops",
    ),
    **dict.fromkeys(
        (
            *("netDev", "netIP", "netMask", "netNameServer", "netDefaultRouter", "netIPv6"),
            *("netIPv6DefaultRouter", "netIPv6NameServer"),
        ),
        "the installer uses the network of the system that it runs on",
    ),
}
NOT_RSYNC = "installing from rsync or a disk image is not supported; restores use zfsrestore"
NOT_ISCSI = "iSCSI is not supported; replicas are reached over SSH"
REFUSED = {
    **dict.fromkeys(("iscsiFile", "iscsiPass"), NOT_ISCSI),
    **dict.fromkeys(("rsyncHost", "rsyncPort", "rsyncUser", "rsyncPath", "image"), NOT_RSYNC),
}

_SPELLING = {
    k.lower(): k
    for k in (*COMMANDS, *OF_DISKS, *OF_USERS, *OF_RESTORES, *_GLOBAL, *IGNORED, *REFUSED)
}


def recognise(typed: str) -> tuple[str, str]:
    """The key in its proper spelling, or nothing, and the disk or interface that it names."""
    if disk := re.fullmatch(r"disk([0-9]{1,4})(-part)?", typed.lower()):
        return f"disk0{disk[2] or ''}", str(int(disk[1]))
    name, _, interface = typed.partition("_")
    if interface and _SPELLING.get(name.lower()) in PER_INTERFACE:
        return _SPELLING[name.lower()], interface
    return _SPELLING.get(typed.lower(), ""), ""


def nearest(typed: str) -> str:
    matches = difflib.get_close_matches(typed.lower()[:60], _SPELLING, n=1, cutoff=0.85)
    return _SPELLING[matches[0]] if matches else ""
