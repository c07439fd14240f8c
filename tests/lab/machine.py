"""One QEMU process, driven over SSH. Its subclasses say what it boots."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.lab.image import CACHE, CHECKOUT, guest_image

SCRATCH_DISKS = {f"scratch{n}": "" for n in range(1, 5)} | {
    "slow": ",throttling.bps-write=10485760"
}
EMULATED = [
    *("-accel", "tcg,thread=multi"),
    # QEMU 7.2's cmpxchg16b can leave garbage in the flags, and every kmalloc would use it.
    *("-cpu", "qemu64,-cx16,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq"),
]
ACCELERATED = ["-accel", "kvm", "-cpu", "host"]
QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", "4G"]
BOOT_SECONDS = 400


class Machine:
    """Use it as a context manager."""

    def __init__(self, module="stock"):
        self._image = guest_image(module)
        self._qemu = self._login = None
        self._scratch = SCRATCH_DISKS
        self.accelerated = _kvm_works(self._image)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="lifeboat-lab-"))
        try:
            for name in SCRATCH_DISKS:
                with (self.folder / name).open("wb") as disk:
                    disk.truncate(200 << 30)
            self._set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.power_off()
        shutil.rmtree(self.folder)

    def ssh(self, *arguments):
        """The command line that runs `arguments` as root in the guest."""
        options = {
            "ControlPath": self.folder / "ssh",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "IdentityFile": self._image / "key",
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "LogLevel": "error",
            "ConnectTimeout": 20,
            # A guest that has restarted answers these with a reset, which ends the connection.
            "ServerAliveInterval": 3,
            "ServerAliveCountMax": 200,
            "Port": self._port,
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        return ["ssh", "-F/dev/null", *flags, "root@127.0.0.1", *arguments]

    def attempt(self, script, timeout=600):
        """Runs a bash script, stopping at its first error, and returns the completed process."""
        return subprocess.run(
            self.ssh(f"set -eo pipefail\n{script}"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )

    def run(self, script, timeout=600):
        """Like `attempt`, but insists on success and returns the output."""
        done = self.attempt(script, timeout)
        if done.returncode:
            raise AssertionError(f"{script}\nexit {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def put(self, local, remote):
        with open(local, "rb") as content:
            subprocess.run(self.ssh(f"cat > {shlex.quote(remote)}"), stdin=content, check=True)

    def console(self):
        return (self.folder / "console").read_text(errors="replace")

    def power_on(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        forward = f"hostfwd=tcp:127.0.0.1:{self._port}-:22"
        command = [*QEMU, *(ACCELERATED if self.accelerated else EMULATED), *self._hardware()]
        command += ["-nic", f"user,id=cable,model=virtio-net-pci,restrict=on,{forward}"]
        command += ["-device", "virtio-rng-pci"]
        for name, extra in self._scratch.items():
            command += drive(name, self.folder / name, f"raw{extra}")
        self._qemu = _start([*command, *self._extras()])

    def power_off(self):
        """Pulls the plug."""
        _end(self._qemu)
        self._log_out()

    def _extras(self):
        return []

    def _log_out(self):
        _end(self._login)
        self._login = None
        (self.folder / "ssh").unlink(missing_ok=True)

    def _logs_in(self, seconds=BOOT_SECONDS):
        deadline = time.monotonic() + seconds
        while not (self.folder / "ssh").exists():
            if self._qemu.poll() is not None or time.monotonic() > deadline:
                return False
            if self._login is None or self._login.poll() is not None:
                master = self.ssh("-MN")
                # ssh takes the first value that it is given.
                master.insert(1, "-oConnectTimeout=8")
                self._login = _start(master, stderr=subprocess.DEVNULL)
            time.sleep(0.5)
        return True


def drive(name, file, kind, device=""):
    """QEMU's options for /dev/disk/by-id/virtio-NAME."""
    return [
        *("-drive", f"if=none,id={name},file={file},format={kind},cache=unsafe"),
        *("-device", f"virtio-blk,drive={name},serial={name}{device}"),
    ]


def overlay(base, kind, file):
    """A disk that starts out like `base`, and leaves it unchanged."""
    subprocess.run(
        ["qemu-img", "create", "-q", "-f", "qcow2", "-b", base, "-F", kind, file], check=True
    )


def build_wheel(folder):
    # From a copy, so that setuptools leaves nothing in the checkout and reuses nothing stale.
    unwanted = shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info")
    source = shutil.copytree(CHECKOUT, folder / "source", ignore=unwanted)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*build, "--wheel-dir", folder, source], stdout=sys.stderr, check=True)
    return next(folder.glob("*.whl"))


def _start(command, **options):
    # The kernel ends the process with this one, however this one dies.
    orphan_guard = ["setpriv", "--pdeathsig", "KILL"]
    return subprocess.Popen([*orphan_guard, *command], stdin=subprocess.DEVNULL, **options)


def _end(process):
    if process:
        process.kill()
        process.wait()


def _kvm_works(image):
    """/dev/kvm can exist and still kill its guests, so boot a kernel to find out."""
    if os.environ.get("LAB_EMULATE") or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    verdict = CACHE / f"kvm-{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    if not verdict.exists():
        probe = [
            "timeout",
            "10",
            *QEMU,
            *ACCELERATED,
            "-smp",
            "2",
            "-no-reboot",
            "-serial",
            "stdio",
        ]
        probe += ["-kernel", image / "kernel", "-append", "console=ttyS0 panic=-1"]
        done = subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        verdict.write_text("yes" if b"Unable to mount root" in done.stdout else "no")
    return verdict.read_text() == "yes"
