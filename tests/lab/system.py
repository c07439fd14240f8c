"""A machine that boots from its own disks, through firmware and GRUB."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.lab.image import module_image
from tests.lab.machine import BOOT_SECONDS, Machine, build_wheel, drive

_OVMF = Path("/usr/share/OVMF")
# The firmware's code, and its variables as they leave the factory.
_UEFI = {
    "uefi": ("OVMF_CODE_4M.fd", "OVMF_VARS_4M.fd"),
    "secure": ("OVMF_CODE_4M.secboot.fd", "OVMF_VARS_4M.ms.fd"),
}
# Fails if the machine is on its way down.
_SETTLED = """
until systemctl is-active --quiet default.target && ! systemctl is-active --quiet beadm-trial; do
    sleep 2
done
[[ $(systemctl list-jobs) != *reboot.target* ]]
"""


class System(Machine):
    """Starts switched off. `firmware` is uefi, secure or bios."""

    def __init__(self, disks, firmware="uefi", screen=(1280, 800)):
        super().__init__()
        self._disks = sorted(disks.glob("system?"))
        # These can be changed while it is switched off.
        self.firmware = firmware
        self.connected = [disk.name for disk in self._disks]
        self.options = []
        self._screen = screen
        self._read = 0

    def _set_up(self):
        for disk in self._disks:
            # A copy: QEMU keeps an overlay's tables in memory, where a power cut would lose them.
            subprocess.run(["cp", "--sparse=always", disk, self.folder], check=True)
        (self.folder / "console").touch()

    @property
    def variables(self):
        """The file that holds the firmware's variables."""
        file = self.folder / f"{self.firmware}.variables"
        if not file.exists():
            shutil.copyfile(_OVMF / _UEFI[self.firmware][1], file)
        return file

    def _hardware(self):
        folder = self.folder
        # One processor: emulating several can crash a booting kernel, which would pass for a
        # failed trial.
        options = ["-smp", "1", "-machine", "q35,smm=on" if self.firmware == "secure" else "q35"]
        if self.firmware in _UEFI:
            code = _OVMF / _UEFI[self.firmware][0]
            options += ["-drive", f"if=pflash,format=raw,readonly=on,file={code}"]
            options += ["-drive", f"if=pflash,format=raw,file={self.variables}"]
        serial = f"path={folder}/serial,server=on,wait=off,logfile={folder}/console,logappend=on"
        options += ["-chardev", f"socket,id=serial,{serial}", "-serial", "chardev:serial"]
        options += ["-monitor", f"unix:{folder}/monitor,server=on,wait=off"]
        options += ["-global", "virtio-net-pci.romfile="]
        width, height = self._screen
        options += ["-device", f"VGA,vgamem_mb=64,edid=on,xres={width},yres={height}"]
        for order, name in enumerate(self.connected, 1):
            # With an order from QEMU, OVMF would rewrite its own.
            first = f",bootindex={order}" if self.firmware == "bios" else ""
            options += drive(name, folder / name, "raw", first)
        return options

    def _extras(self):
        return self.options

    def power_on(self):
        self._read = len(self.console())
        super().power_on()

    def boot(self):
        self.power_on()
        self.await_system()

    def restart(self):
        """Returns at once, so that a test can watch the console."""
        self._read = len(self.console())
        self.attempt("systemctl reboot")
        self.expect("reboot: Restarting system")
        self._log_out()

    def reboot(self):
        self.restart()
        self.await_system()

    def cut_power(self):
        self.power_off()
        self.boot()

    def await_system(self):
        """Until a system is up and no trial is left to restart it."""
        deadline = time.monotonic() + 3 * BOOT_SECONDS
        while self._logs_in(deadline - time.monotonic()):
            try:
                if not self.attempt(_SETTLED, 2 * BOOT_SECONDS).returncode:
                    return
            except subprocess.TimeoutExpired:
                raise RuntimeError(f"The boot did not end.\n{self._whereabouts()}") from None
            self._login.wait(BOOT_SECONDS)
            self._log_out()
        raise RuntimeError(f"The system did not come up. Its console:\n{self.console()[-4000:]}")

    def _whereabouts(self):
        jobs = "It does not answer."
        with suppress(subprocess.TimeoutExpired):
            jobs = self.attempt("ps -eo stat,wchan,args --forest; systemctl list-jobs", 60).stdout
        return f"{self.console()[-3000:]}\n{jobs[-5000:]}"

    def install_checkout(self):
        self.put(build_wheel(self.folder), "/run/suite.whl")
        self.run("python3 -m zipfile --extract /run/suite.whl /usr/local/lib/lifeboat")
        self.run("python3 -m compileall -q /usr/local/lib/lifeboat; sync")

    def lend_build(self, kind):
        """Gives DKMS a module that the host has built; compiling here would take an hour."""
        self.put(module_image(kind) / "built.tar", "/run/built.tar")
        self.run("tar --extract --file /run/built.tar --directory /")

    def expect(self, pattern, seconds=BOOT_SECONDS):
        """Waits for new text on the serial console, and returns all that came before it."""
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, text := self.console()[self._read :])):
            if time.monotonic() > deadline:
                raise AssertionError(f"{pattern!r} did not appear after:\n{text[-4000:]}")
            time.sleep(0.1)
        self._read += found.end()
        return text[: found.end()]

    def type(self, text):
        """On the serial console."""
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(self.folder / "serial"))
            for character in text:
                line.sendall(character.encode())
                time.sleep(0.05)

    def press(self, *keys):
        """On the keyboard, by QEMU's names for them."""
        for key in keys:
            self._monitor(f"sendkey {key}")
            time.sleep(0.6)

    def plug_network(self, is_plugged):
        self._monitor(f"set_link cable {'on' if is_plugged else 'off'}")

    def screenshot(self, file):
        self._monitor(f"screendump {file} -f {Path(file).suffix[1:]}")

    def _monitor(self, command):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self.folder / "monitor"))
            monitor.sendall(f"{command}\n".encode())
            replies = b""
            while replies.count(b"(qemu)") < 2:
                replies += monitor.recv(4096)
