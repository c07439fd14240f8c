"""The list of datasets from which systemd makes its mount units at boot.

zfs-mount-generator never looks at the pool, and ZED updates only the running system's list.
"""

from pathlib import Path

from zfscore.files import ensure_file
from zfscore.listing import rows
from zfscore.shell import LOCAL, run

FOLDER = "etc/zfs/zfs-list.cache"
# The columns that ZED's history_event-zfs-list-cacher.sh writes.
_COLUMNS = [
    *("name", "mountpoint", "canmount", "atime", "relatime", "devices", "exec", "readonly"),
    *("setuid", "nbmand", "encroot", "keylocation"),
    *(
        f"org.openzfs.systemd:{key}"
        for key in (
            *("requires", "requires-mounts-for", "before", "after"),
            *("wanted-by", "required-by", "nofail", "ignore"),
        )
    ),
]


def write_mount_cache(root: Path, pool: str, altroot: str = "") -> None:
    output = run(LOCAL, "zfs", "list", "-Hr", "-t", "filesystem", "-o", ",".join(_COLUMNS), pool)
    lines = [
        "\t".join([name, mountpoint.removeprefix(altroot) or "/", rest]) + "\n"
        for name, mountpoint, rest in rows(output, 3)
    ]
    ensure_file(root / FOLDER / pool, "".join(lines))
