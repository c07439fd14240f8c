"""Trial boots: each kind of failure ends in the previous environment, with nobody to help."""

import pytest

from tests.boot.desk import COUNTDOWN, booted

both_firmwares = pytest.mark.parametrize("firmware", ["uefi", "bios"])


def _init(script):
    return f"add_program sbin/stuck '{script}'; kernel_arguments init=/sbin/stuck"


# The change in the environment, the damage to its files on the ESP, and what `beadm list` says.
FAILURES = {
    "early-panic": ("kernel_arguments rdinit=/absent", "", "kernel panicked"),
    "late-panic": ("add_service 'echo c > /proc/sysrq-trigger'", "", "it panicked"),
    "missing-kernel": ("make_files_unique", "rm {image}", "missing from the ESP"),
    "missing-initrd": ("make_files_unique", "rm {initrd}", "missing from the ESP"),
    "damaged-kernel": ("make_files_unique", "shred -n1 -s 4M {image}", "on the ESP was damaged"),
    "damaged-initrd": ("make_files_unique", "shred -n1 -s 4M {initrd}", "on the ESP was damaged"),
    "failed-import": ("kernel_arguments module_blacklist=zfs", "", "could not be imported"),
    "emergency-mode": (
        "echo 'none /broken tmpfs nonsense 0 0' >> etc/fstab",
        "",
        "emergency mode",
    ),
    "initramfs-hang": ("kernel_arguments rootdelay=9999", "", "hung in the initramfs"),
    "init-hang": (_init("exec sleep 9999"), "", "hung or lost power"),
    # The guard is stopped too, which leaves only the watchdog.
    "freeze": (_init("kill -STOP -1; exec sleep 9999"), "", "hung or lost power"),
    "service-hang": ("add_service 'sleep 9999'", "", "hung, waiting for test.service"),
    "no-sshd": ("echo Nonsense >> etc/ssh/sshd_config", "", "SSH server did not come up"),
    "own-check": (
        "add_program etc/beadm/health.d/db 'echo no database; exit 1'",
        "",
        "the health check db failed (no database)",
    ),
}
# These wait for a timeout whatever the machine's speed, and come before anything slow.
_SHORT = ("initramfs-hang", "init-hang")


def assert_falls_back(desk, failure, default="default"):
    change, damage, reason = FAILURES[failure]
    desk.sh("beadm create next; beadm mount next /run/test-root")
    desk.sh(f"cd /run/test-root; {change}; cd /; beadm umount next")
    desk.sh(f"beadm activate --try --timeout {30 if failure in _SHORT else 90} next")
    if damage:
        files = {kind: desk.esp_name("next", kind) for kind in ("image", "initrd")}
        desk.sh(f"on_esp '{damage.format(**files)}'")
    desk.reboot()
    assert desk.active() == {default: "NR"}
    assert reason in desk.sh("beadm list").partition("\nnext: its trial boot failed at ")[2]
    assert reason in desk.sh("cat /run/motd.d/beadm")
    assert reason in desk.refused("beadm activate next")


def test_a_failed_trial_falls_back(desk):
    assert_falls_back(desk, "emergency-mode")


@pytest.mark.full
@pytest.mark.parametrize(
    ("firmware", "failure"),
    [(f, k) for f in ("uefi", "bios") for k in FAILURES if (f, k) != ("uefi", "emergency-mode")],
)
def test_each_kind_of_failure_falls_back(desk, failure):
    assert_falls_back(desk, failure)


@pytest.mark.full
@pytest.mark.parametrize(
    ("breakage", "part"),
    [
        ("sed -i s/infinity/5/ $unit", "display manager"),
        ("sed -i /PAMName/d $unit", "graphical session"),
        ("find /etc/systemd/network -type f -delete", "network"),
        ("true", None),
    ],
    ids=["crashing", "black-screen", "offline", "healthy"],
)
def test_what_was_up_must_come_up_again(own_machine, breakage, part):
    with booted() as desk:
        desk.sh(
            f"""
            unit=/etc/systemd/system/display-manager.service
            printf '%s\\n' 'account required pam_permit.so' 'session required pam_systemd.so' \\
                > /etc/pam.d/greeter
            # Stands in for a login screen: it registers the same kind of session.
            printf '%s\\n' [Unit] StartLimitIntervalSec=0 After=systemd-logind.service \\
                [Service] 'ExecStart=sleep infinity' Restart=always PAMName=greeter User=root \\
                'Environment=XDG_SESSION_TYPE=wayland XDG_SEAT=seat0 XDG_VTNR=7' > $unit
            systemctl daemon-reload; systemctl start display-manager
            until loginctl | grep -q seat0; do sleep 1; done
            beadm upgrade --name next -- {breakage}
            """
        )
        desk.reboot()
        assert desk.active() == {"default" if part else "next": "NR"}
        assert not part or f"the {part} did not come up" in desk.listed()["next"]["failure"]


@pytest.mark.full
@both_firmwares
def test_a_healthy_upgrade_becomes_the_default(desk, firmware):
    if firmware == "bios":
        desk.power_off()
        desk.options = ["-device", "i6300esb"]
        desk.boot()
    desk.sh(
        """
        make_package service 2 'install -d -o daemon /var/log/service'
        beadm upgrade --name next -- dpkg -i /srv/service_2.deb
        echo root:changed | chpasswd
        """
    )
    desk.reboot()
    assert desk.active() == {"next": "NR"}
    assert desk.sh("stat -c %U /var/log/service; rmdir /var/log/service") == "daemon\n"
    watchdogs = desk.sh("cd /sys/class/watchdog; cat */identity; cat */state | uniq").splitlines()
    hardware = ["i6300ESB timer"] * (firmware == "bios")
    assert watchdogs == [*hardware, "Software Watchdog", "inactive"]
    for told in ("beadm list", "cat /run/motd.d/beadm", "beadm changes"):
        assert "/etc/shadow" in desk.sh(told)
    assert "/etc/shadow" not in desk.sh("beadm list")
    assert "/etc/shadow" in desk.sh("echo n | beadm destroy default 2>&1")
    desk.options = []


@pytest.mark.full
@both_firmwares
def test_boot_once_is_once_and_a_damaged_grubenv_boots_the_default(desk):
    desk.sh("beadm create once; beadm activate -t once")
    desk.reboot()
    assert desk.active() == {"default": "R", "once": "N"}
    desk.sh(
        "beadm activate -t once; on_esp ': > lifeboat/grubenv; truncate -s 100 lifeboat/grub.cfg'"
    )
    desk.restart()
    assert "[once]" not in desk.expect(COUNTDOWN)
    desk.await_system()
    assert desk.active() == {"default": "NR"}
    assert "GRUB did not start it" in desk.listed()["once"]["failure"]
    desk.sh("beadm doctor")
