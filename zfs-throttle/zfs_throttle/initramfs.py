"""An initramfs that imports a pool has its own copy of the module and of its options."""

from pathlib import Path

from zfscore.shell import LOCAL, run


def update(kernel: str = "all") -> None:
    images = Path("/boot").glob(f"initrd.img-{'*' if kernel == 'all' else kernel}")
    if not any(images):
        return
    if Path("/usr/share/initramfs-tools/hooks/zfs").exists():
        run(LOCAL, "update-initramfs", "-u", "-k", kernel)
    elif any(Path("/usr/lib/dracut/modules.d").glob("*zfs")):
        run(
            LOCAL,
            "dracut",
            "--force",
            "--regenerate-all" if kernel == "all" else f"--kver={kernel}",
        )
