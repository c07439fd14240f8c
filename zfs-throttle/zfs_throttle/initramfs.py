"""An initramfs that imports a pool has its own copy of the module and of its options."""

from pathlib import Path

from zfscore.errors import Problem
from zfscore.shell import LOCAL, run


def update(kernel: str = "*") -> None:
    for folder in Path("/lib/modules").glob(kernel):
        image = Path(f"/boot/initrd.img-{folder.name}")
        if image.exists() and (command := _command(folder.name)):
            before = image.stat().st_mtime_ns
            said = run(LOCAL, *command)
            # With update_initramfs=no it does nothing, and exits 0.
            if image.stat().st_mtime_ns == before:
                raise Problem(f"{image} was not updated, so the next boot is as before.", said)


def _command(kernel: str) -> list[str]:
    if Path("/usr/share/initramfs-tools/hooks/zfs").exists():
        return ["update-initramfs", "-u", "-k", kernel]
    if any(Path("/usr/lib/dracut/modules.d").glob("*zfs")):
        return ["dracut", "--force", f"--kver={kernel}"]
    return []
