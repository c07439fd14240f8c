"""The key with which DKMS signs the zfs module, and its enrolment under Secure Boot."""

import lzma
import secrets

from beadm import chroot
from pc_sysinstall.target import Target
from zfscore.shell import attempt

_KEY, _CERTIFICATE = "/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub"
_TRAILER = b"~Module signature appended~\n"
# The kernel's decompressor takes no larger dictionary, and only this checksum.
_XZ = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 1 << 20}]

_FIRST_BOOT = """\
Secure Boot is on, so the firmware must be told to trust this machine's zfs module.
The first boot stops at a blue screen, "Perform MOK management". Choose:
  Enroll MOK, Continue, Yes, type the password {password}, then Reboot.
The password is asked for only this once and is stored nowhere, so note it now.
If you skip that screen the root cannot be mounted, and you must install again
or switch Secure Boot off."""


def sign_prebuilt_modules(target: Target) -> None:
    """An archive's modules are signed with a key that everyone with the archive has."""
    modules = sorted(target.root.glob("usr/lib/modules/*/updates/dkms/*.ko.xz"))
    if modules:
        target.run("dkms", "generate_mok")
    for module in modules:
        kernel = module.parents[2].name
        target.write("run/module.ko", _unsigned(lzma.decompress(module.read_bytes())))
        signer = f"/usr/lib/modules/{kernel}/build/scripts/sign-file"
        target.run(signer, "sha256", _KEY, _CERTIFICATE, "/run/module.ko")
        signed = (target.root / "run/module.ko").read_bytes()
        packed = lzma.compress(signed, check=lzma.CHECK_CRC32, filters=_XZ)
        # DKMS reinstalls from its own copy.
        for path in [
            module,
            *target.root.glob(f"var/lib/dkms/*/*/{kernel}/*/module/{module.name}"),
        ]:
            path.write_bytes(packed)


def _unsigned(module: bytes) -> bytes:
    if not module.endswith(_TRAILER):
        return module
    # Twelve bytes precede the trailer; their last four give the signature's length.
    end = len(module) - len(_TRAILER)
    return module[: end - 12 - int.from_bytes(module[end - 4 : end], "big")]


def queue_enrolment(target: Target) -> str:
    """Returns what the user must be told."""
    test = chroot.inside(target.root, ["mokutil", "--test-key", _CERTIFICATE])
    if "already enrolled" in attempt(test).output:
        return ""
    # Digits, because MokManager knows only the US keyboard.
    password = "".join(secrets.choice("0123456789") for _ in range(8))
    target.run("mokutil", "--import", _CERTIFICATE, text=f"{password}\n{password}\n")
    # Otherwise the screen goes away after ten seconds, and with it the request.
    target.run("mokutil", "--timeout", "-1")
    return _FIRST_BOOT.format(password=password)
