"""One QEMU guest with real OpenZFS, driven over SSH."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.lab.image import CACHE, guest_image

CHECKOUT = Path(__file__).parents[2]
DISKS = {f"scratch{n}": "" for n in range(1, 5)} | {"slow": ",throttling.bps-write=10485760"}
EMULATED = [
    *("-accel", "tcg,thread=multi"),
    *("-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq"),
]
ACCELERATED = ["-accel", "kvm", "-cpu", "host"]
# A kernel that has crashed or locked up ends QEMU, rather than leaving a test to wait.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet mitigations=off net.ifnames=0 "
    "oops=panic sysctl.kernel.panic_on_rcu_stall=1 rcupdate.rcu_cpu_stall_timeout=60 panic=-1"
)
BOOT_SECONDS = 400


class GuestCrashed(Exception):
    pass


class Guest:
    """A fresh machine with the checkout installed. Use it as a context manager."""

    def __init__(self, *qemu_options):
        self._image = guest_image()
        self._options = qemu_options
        self._qemu = None
        self.accelerated = _kvm_works(self._image)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="lifeboat-lab-"))
        try:
            backing = ["-b", self._image / "disk", "-F", "raw"]
            create = ["qemu-img", "create", "-q", "-f", "qcow2"]
            subprocess.run([*create, *backing, self.folder / "root"], check=True)
            for name in DISKS:
                with (self.folder / name).open("wb") as disk:
                    disk.truncate(200 << 30)
            self._power_on()
            self.wheel = _build_wheel(self.folder)
            self._await_login()
            self.put(self.wheel, f"/opt/{self.wheel.name}")
            self.run(f"python3 -m installer --compile-bytecode=0 /opt/{self.wheel.name}; sync")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._power_off()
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
            "Port": self._port,
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        return ["ssh", "-F/dev/null", *flags, "root@127.0.0.1", *arguments]

    def attempt(self, script, timeout=600):
        """Runs a bash script, stopping at its first error, and returns the completed process."""
        done = subprocess.run(
            self.ssh(f"set -eo pipefail\n{script}"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        if done.returncode and self.has_crashed():
            raise GuestCrashed(self._console()[-4000:])
        return done

    def has_crashed(self):
        return "Kernel panic" in self._console()

    def _console(self):
        return (self.folder / "console").read_text(errors="replace")

    def run(self, script, timeout=600):
        """Like `attempt`, but insists on success and returns the output."""
        done = self.attempt(script, timeout)
        if done.returncode:
            raise AssertionError(f"{script}\nexit {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def put(self, local, remote):
        with open(local, "rb") as content:
            subprocess.run(self.ssh(f"cat > {shlex.quote(remote)}"), stdin=content, check=True)

    def reboot(self):
        self.attempt("systemctl reboot")
        self._qemu.wait(BOOT_SECONDS)
        self.cut_power()

    def cut_power(self):
        """Pulls the plug and starts the machine again."""
        self._power_off()
        self._power_on()
        self._await_login()

    def _power_on(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        command = _qemu(
            self._image, ACCELERATED if self.accelerated else EMULATED, "root=/dev/vda rw"
        )
        command += ["-initrd", self._image / "initrd", "-serial", f"file:{self.folder}/console"]
        forward = f"hostfwd=tcp:127.0.0.1:{self._port}-:22"
        command += ["-nic", f"user,model=virtio-net-pci,restrict=on,{forward}"]
        command += ["-device", "virtio-rng-pci"]
        for name, extra in {"root": "", **DISKS}.items():
            kind = "qcow2" if name == "root" else "raw"
            drive = f"if=none,id={name},file={self.folder / name},format={kind},cache=unsafe"
            command += [
                "-drive",
                drive + extra,
                "-device",
                f"virtio-blk,drive={name},serial={name}",
            ]
        self._login = None
        self._qemu = _start([*command, *self._options])

    def _power_off(self):
        for process in (self._qemu, self._qemu and self._login):
            if process:
                process.kill()
                process.wait()
        (self.folder / "ssh").unlink(missing_ok=True)

    def _await_login(self, tries=3):
        deadline = time.monotonic() + BOOT_SECONDS
        while not (self.folder / "ssh").exists():
            if self._qemu.poll() is not None or time.monotonic() > deadline:
                console = self._console()
                # Emulation on several threads can trip up a kernel that is patching itself.
                if "int3" in console and tries > 1:
                    self._power_off()
                    self._power_on()
                    self._await_login(tries - 1)
                    return
                raise RuntimeError(f"The guest did not come up. Its console:\n{console[-4000:]}")
            if self._login is None or self._login.poll() is not None:
                self._login = _start(
                    self.ssh("-MN", "-oConnectTimeout=5"), stderr=subprocess.DEVNULL
                )
            time.sleep(0.5)
        self.attempt("systemctl is-system-running --wait")


def _start(command, **options):
    # The kernel ends the process with this one, however this one dies.
    orphan_guard = ["setpriv", "--pdeathsig", "KILL"]
    return subprocess.Popen([*orphan_guard, *command], stdin=subprocess.DEVNULL, **options)


def _qemu(image, processor, kernel_options):
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"),
        *("-smp", "2", "-m", "4G", *processor, "-kernel", image / "kernel"),
        *("-append", f"{KERNEL_OPTIONS} {kernel_options}"),
    ]


def _kvm_works(image):
    """/dev/kvm can exist and still kill its guests, so boot a kernel to find out."""
    if os.environ.get("LAB_EMULATE") or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    verdict = CACHE / f"kvm-{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    if not verdict.exists():
        probe = ["timeout", "10", *_qemu(image, ACCELERATED, ""), "-serial", "stdio"]
        done = subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        verdict.write_text("yes" if b"Unable to mount root" in done.stdout else "no")
    return verdict.read_text() == "yes"


def _build_wheel(folder):
    # From a copy, so that setuptools leaves nothing in the checkout and reuses nothing stale.
    unwanted = shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info")
    source = shutil.copytree(CHECKOUT, folder / "source", ignore=unwanted)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*build, "--wheel-dir", folder, source], stdout=sys.stderr, check=True)
    return next(folder.glob("*.whl"))
