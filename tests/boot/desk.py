"""A booted system, as its user sees it."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

from tests.lab.installed import installed
from tests.lab.system import System

_HELPERS = (Path(__file__).parent / "helpers.sh").read_text()
COUNTDOWN = "executed automatically in"


class Desk(System):
    def sh(self, script):
        done = self.attempt(f"{_HELPERS}\n{script}", timeout=1200)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def refused(self, script):
        """The error output of a command that must fail."""
        done = self.attempt(f"{_HELPERS}\n{script}")
        assert done.returncode, done.stdout
        assert "Traceback" not in done.stderr
        return done.stderr

    def listed(self):
        return {entry["name"]: entry for entry in json.loads(self.run("beadm list --json"))}

    def active(self):
        """The Active column, without the environments that have none."""
        return {name: entry["active"] for name, entry in self.listed().items() if entry["active"]}

    def menu(self):
        return self.sh("on_esp 'cat lifeboat/grub.cfg'")

    def offered(self):
        return re.findall(r"(?m)^menuentry .* --id 'be-(.*)'", self.menu())

    def esp_name(self, environment, kind):
        """The path on an ESP of the environment's `image` or `initrd`."""
        dataset = self.listed()[environment]["datasets"][0]["name"]
        inventory = self.run(f"zfs get -H -o value beadm:inventory {dataset}")
        return f"lifeboat/kernels/{json.loads(inventory)['kernels'][0][kind][0]}"

    def choose(self, *keys):
        """Restarts, and presses keys in the menu."""
        self.restart()
        self.expect(COUNTDOWN)
        self.press(*keys)

    def tidy(self):
        """Back to the one environment of a new system."""
        if self.active() != {"default": "NR"}:
            self.run("beadm activate default")
            if "N" not in self.active()["default"]:
                self.reboot()
        self.sh("forget_environments")


@contextmanager
def booted(name="plain", firmware="uefi"):
    with Desk(installed(name), firmware) as desk:
        desk.boot()
        desk.install_checkout()
        yield desk
