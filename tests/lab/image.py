"""Builds the guest image from Debian's packages, and caches it by its recipe."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
INSTALLER = "installer/pc-sysinstall/pc_sysinstall"
RECIPE = Path(__file__).parent / "recipe"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "zfs-lifeboat"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# The Debian release of each zfs module that is as Debian ships it, and that release's Python.
_STOCK = {"stock": ("trixie", "3.13"), "2.1": ("bookworm", "3.11")}
# The others have the write-throttle patch.
MODULES = (*_STOCK, "patched", "debug", "2.4")
PROGRAMS = ["bzfs", "zfs-autobackup"]
# What pip needs to install this project in a guest, which has no network.
WHEELS = ["click", "lz4", "prometheus-client", "setuptools", "tomlkit", "tqdm"]


def guest_image(kind="stock"):
    """The folder with `disk`, `kernel`, `initrd` and `key`, for the zfs module `kind`."""
    release, python = _STOCK.get(kind, _STOCK["stock"])
    base = cached(f"base-{release}", _text("base.sh"), partial(_build_base, release))
    recipe = f"{base.name} {PROGRAMS} {WHEELS} {_text('tree.sh')} {_text('guest.sh')}"
    return cached(f"guest-{release}", recipe, partial(_build_guest, base, release, python))


def module_image(kind):
    """The folder with the guest's `disk` for the zfs module `kind`, one of MODULES."""
    assert kind in MODULES
    if kind in _STOCK:
        return guest_image(kind)
    earlier = module_image("patched" if kind == "2.4" else "stock")
    shaping = ("patches/1-module.patch", "zfs_throttle/dkms-hook", "zfs_throttle/dkms.py")
    code = [(CHECKOUT / "zfs-throttle" / name).read_bytes() for name in shaping]
    return cached(
        f"zfs-{kind}",
        f"{earlier.name} {_text('module.sh')} {code}",
        lambda out, log: _change_tree("module.sh", earlier, out, log, CHECKOUT, kind),
    )


def archive_image():
    """The folder that holds `media`, a disk with a root archive to install from."""
    guest = guest_image()
    recipe = f"{guest.name} {_text('archive.sh')}"
    return cached("archive", recipe, lambda out, log: _change_tree("archive.sh", guest, out, log))


def generic_image():
    """Like `archive_image`, but made by the installer itself, and with Debian's usual kernel."""
    guest, installer = guest_image(), Path(sys.executable).with_name("pc-sysinstall")
    return cached(
        "generic",
        f"{guest.name} {_text('generic.sh')} {code_in(INSTALLER)}",
        lambda out, log: _change_tree("generic.sh", guest, out, log, installer),
    )


def medium_image():
    """The folder that holds `lifeboat.iso`, built as `make iso` does, but from the archive."""
    archive, installer = archive_image(), Path(sys.executable).with_name("pc-sysinstall")

    def build(out, log):
        _run(log, "/sbin/debugfs", "-R", f"dump debian.tar {out}/debian.tar", archive / "media")
        arguments = [installer, out / "lifeboat.iso", out / "debian.tar"]
        _run(log, *AS_ROOT, "unshare", "--mount", CHECKOUT / "installer/iso/build", *arguments)
        (out / "debian.tar").unlink()

    code = code_in("installer", "beadm", "grub-theme", "lpreserver", "zfs-throttle", "zfscore")
    return cached("medium", f"{archive.name} {code}", build)


def code_in(*folders):
    files = (file for folder in folders for file in sorted((CHECKOUT / folder).rglob("*")))
    return [file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"]


def cached(stage, recipe, build):
    """The folder that `build` fills, once for each `recipe`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    done = CACHE / f"{stage}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with (CACHE / f"{stage}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists():
            return done
        draft, log_path = CACHE / f"{stage}.partial", CACHE / f"{stage}.log"
        print(f"lab: building the {stage} image, once; see {log_path}", file=sys.stderr)
        if draft.exists():
            subprocess.run([*AS_ROOT, "rm", "-rf", "--one-file-system", draft], check=True)
        draft.mkdir()
        with log_path.open("w") as log:
            try:
                build(draft, log)
            except subprocess.CalledProcessError as error:
                tail = "\n".join(log_path.read_text(errors="replace").splitlines()[-30:])
                raise RuntimeError(f"The {stage} image was not built:\n{tail}") from error
        # Every change to the code outdates the installed systems, and they are large.
        for outdated in sorted(CACHE.glob(f"{stage}-{'?' * 12}"), key=os.path.getmtime)[:-1]:
            shutil.rmtree(outdated)
        draft.rename(done)
    return done


def _text(recipe):
    return (RECIPE / recipe).read_text()


def _change_tree(recipe, earlier, out, log, *more):
    _run(
        log,
        *AS_ROOT,
        "unshare",
        "--mount",
        "bash",
        RECIPE / recipe,
        earlier / "root.tar",
        out,
        *more,
    )


def _run(log, *command):
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)


def _build_base(release, out, log):
    _run(log, *AS_ROOT, "bash", RECIPE / "base.sh", out / "root.tar", release)


def _build_guest(base, release, version, out, log):
    pip, python = [sys.executable, "-m", "pip"], out / "python"
    _run(log, *pip, "install", "--no-compile", "--target", python / "programs", *PROGRAMS)
    shutil.rmtree(python / "programs/bin")
    for_guest = [
        f"--python-version={version}",
        "--platform=manylinux2014_x86_64",
        "--only-binary=:all:",
    ]
    _run(log, *pip, "download", *for_guest, "--dest", python / "wheels", *WHEELS)
    _change_tree("guest.sh", base, out, log, release)
