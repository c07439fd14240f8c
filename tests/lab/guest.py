"""A guest with real OpenZFS and an ext4 root, whose kernel QEMU starts directly."""

import os

from tests.lab.image import module_image
from tests.lab.machine import BOOT_SECONDS, Machine, build_wheel, drive, overlay

# A kernel that has crashed or locked up ends QEMU, rather than leaving a test to wait.
KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 "
    "oops=panic sysctl.kernel.panic_on_rcu_stall=1 rcupdate.rcu_cpu_stall_timeout=60 panic=-1"
)


class GuestCrashed(Exception):
    pass


class Guest(Machine):
    """A fresh machine with the checkout installed."""

    def __init__(self, *qemu_options, module=None, disk_limit=None):
        """`disk_limit` is a throttling option of QEMU's, for the scratch disks."""
        module = module or os.environ.get("LAB_ZFS", "stock")
        super().__init__(module)
        if disk_limit:
            self._scratch = dict.fromkeys(self._scratch, f",{disk_limit}")
        self._disk = module_image(module) / "disk"
        self._options = qemu_options

    def _set_up(self):
        overlay(self._disk, "raw", self.folder / "root")
        self.power_on()
        self.wheel = build_wheel(self.folder)
        self._await_login()
        self.put(self.wheel, f"/opt/{self.wheel.name}")
        self.run(f"python3 -m installer --compile-bytecode=0 /opt/{self.wheel.name}; sync")

    def _hardware(self):
        return [
            *("-smp", "2", "-no-reboot", "-serial", f"file:{self.folder}/console"),
            *("-kernel", self._image / "kernel", "-initrd", self._image / "initrd"),
            *("-append", KERNEL_OPTIONS, *drive("root", self.folder / "root", "qcow2")),
        ]

    def _extras(self):
        return self._options

    def attempt(self, script, timeout=600):
        done = super().attempt(script, timeout)
        if done.returncode and self.has_crashed():
            raise GuestCrashed(self.console()[-4000:])
        return done

    def has_crashed(self):
        return "Kernel panic" in self.console()

    def reboot(self):
        self.attempt("systemctl reboot")
        self._qemu.wait(BOOT_SECONDS)
        self.cut_power()

    def cut_power(self):
        """Pulls the plug and starts the machine again."""
        self.power_off()
        self.power_on()
        self._await_login()

    def _await_login(self, tries=3):
        while not self._logs_in():
            console = self.console()
            # Emulation on several threads can trip up a kernel that is patching itself.
            if "int3" not in console or not (tries := tries - 1):
                raise RuntimeError(f"The guest did not come up. Its console:\n{console[-4000:]}")
            self.power_off()
            self.power_on()
        self.attempt("systemctl is-system-running --wait")
