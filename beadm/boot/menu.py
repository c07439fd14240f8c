"""grub.cfg, as a pure function of the environments."""

import re
import shlex
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from beadm import faults, records
from beadm.boot import display
from beadm.boot.script import (
    EFI_LOADER,
    GRUBENV,
    KERNELS,
    NOTICE,
    OPEN,
    OTHERS,
    TRIAL_SUMS,
    entry,
    indented,
    quoted,
)
from beadm.boot.selection import Selection, checked_default
from beadm.model import Environment, System
from beadm.records import Inventory, Kernel, Trial

# These would choose another root, destroy snapshots, or switch off the guard against importing
# a pool twice.
_NOT_PASSED_ON = re.compile(
    r"(root|boot|rpool|bootfs|zfs-bootfs|rollback|zfs[._]?force|(spl\.)?spl_hostid|beadm\.\w+)=",
    re.IGNORECASE,
)
_RESCUE = ["systemd.unit=rescue.target", "systemd.setenv=SYSTEMD_SULOGIN_FORCE=1"]
_ESSENTIAL = "# essential:"
_NAME_COLUMN = 28


class Menu(NamedTuple):
    system: System
    selection: Selection
    # The FAT serial number of the ESP that it is for.
    serial: str
    # Finds the default through the pool's bootfs property, which follows a rename atomically.
    by_bootfs: bool = False

    def text(self) -> str:
        system, default = self.system, checked_default(self.system)
        listed = [default] + [
            e
            for e in reversed(system.environments)
            if e is not default
            and e.name in self.selection.kernels
            and faults.is_offered(system, e)
        ]
        fallback = faults.fallback_of(system)
        numbers = [0] + [number for number, e in enumerate(listed) if e is fallback]
        width = min(max(map(len, self.selection.kernels)), _NAME_COLUMN)

        lines = [
            NOTICE,
            " ".join(
                [_ESSENTIAL, *(b.digest for b in self.selection.kernels[default.name][0].blobs)]
            ),
            *display.render(_settings(default), self._arguments(default, [])),
            "set default=0",
            # GRUB 2.12 takes only numbers here.
            f"set fallback={numbers[1]}" if numbers[1:] else "unset fallback",
        ]
        tried = system.on_trial
        if tried and tried.trial and tried.name in self.selection.kernels:
            lines += self._trial(tried, tried.trial, [number + 1 for number in numbers], width)
        for environment in listed:
            note = "default" if environment is default else ""
            note = note or ("failed" if environment.mark(records.FAILURE) else "")
            kernel = self.selection.kernels[environment.name][0]
            title = _title(environment, kernel, width, note)
            lines += entry(title, f"be-{environment.name}", self._start(environment, kernel), OPEN)
        more = [line for environment in listed for line in self._more(environment, width)]
        lines += entry("Older kernels and rescue", "more", more, "submenu")
        lines += [
            'if [ "$grub_platform" = efi ]; then',
            "  if fwsetup --is-supported; then",
            *indented(indented(entry("Firmware setup", "firmware", ["fwsetup"]))),
            "  fi",
            "fi",
            "set menu_is_whole=yes",
            f"if [ -s /{OTHERS} ]; then source /{OTHERS}; fi",
        ]
        return "\n".join(lines) + "\n"

    def trial_sums(self) -> str:
        tried = self.system.on_trial
        kernels = self.selection.kernels.get(tried.name, []) if tried else []
        blobs = [blob for kernel in kernels[:1] for blob in kernel.blobs]
        return "".join(f"{blob.digest}  /{KERNELS}/{blob.digest}\n" for blob in blobs)

    def _trial(
        self, environment: Environment, trial: Trial, fallbacks: list[int], width: int
    ) -> list[str]:
        kernel = self.selection.kernels[environment.name][0]
        watch = [f"beadm.trial={trial.token}", f"beadm.seconds={trial.seconds}", "panic=10"]
        linux, initrd = self._load(kernel, self._arguments(environment, watch))
        body = [
            "set trial_stage=missing",
            f"if {_both_exist(kernel)}; then",
            "  set trial_stage=damaged",
            "  set intact=yes",
            # Secure Boot forbids the module, but then the kernel's signature is checked.
            '  if [ "$lockdown" != y ]; then',
            '    if [ "$grub_platform" = efi ]; then',
            f"      insmod /{EFI_LOADER}/hashsum.mod",
            "    fi",
            f"    if ! hashsum --hash sha256 --check /{TRIAL_SUMS}; then set intact=no; fi",
            "  fi",
            '  if [ "$intact" = yes ]; then',
            f"    if {linux}; then",
            f"      if {initrd}; then set trial_stage=kernel; fi",
            "    fi",
            "  fi",
            "fi",
            f"save_env --file /{GRUBENV} trial_stage",
        ]
        note = "trial" if trial.becomes_default else "once"
        offer = [
            f"set fallback={quoted(' '.join(map(str, fallbacks)))}",
            *entry(_title(environment, kernel, width, note), "trial", body, OPEN),
        ]
        return [
            f"load_env --file /{GRUBENV} trial_token",
            f'if [ "$trial_token" != {quoted(trial.token)} ]; then',
            f"  set trial_token={quoted(trial.token)}",
            "  set trial_stage=menu",
            # A trial whose start cannot be recorded would repeat for ever.
            f"  if save_env --file /{GRUBENV} trial_token trial_stage; then",
            *indented(indented(offer)),
            "  fi",
            "fi",
        ]

    def _more(self, environment: Environment, width: int) -> list[str]:
        newest, *older = self.selection.kernels[environment.name]
        lines = []
        for kernel in older:
            identifier = f"be-{environment.name}-{kernel.version}"
            lines += entry(
                _title(environment, kernel, width), identifier, self._start(environment, kernel)
            )
        rescue = self._start(environment, newest, rescue=True)
        title = _title(environment, newest, width, "rescue")
        return lines + entry(title, f"rescue-{environment.name}", rescue)

    def _start(
        self, environment: Environment, kernel: Kernel, *, rescue: bool = False
    ) -> list[str]:
        extra = _RESCUE if rescue else []
        # Until this menu has proved itself, a failure returns to the previous loader.
        if not rescue and self.system.container.local.get(records.ADOPTING) == "uefi":
            extra = ["panic=30"]
        load = self._load(kernel, self._arguments(environment, extra, rescue=rescue))
        # GRUB would start a kernel whose initrd it could not load.
        return [f"if {_both_exist(kernel)}; then", *indented(load), "fi"]

    def _load(self, kernel: Kernel, arguments: list[str]) -> list[str]:
        return [
            " ".join([f"linux /{KERNELS}/{kernel.image.digest}", *map(quoted, arguments)]),
            f"initrd /{KERNELS}/{kernel.initrd.digest}",
        ]

    def _arguments(
        self, environment: Environment, extra: list[str], *, rescue: bool = False
    ) -> list[str]:
        system, settings = self.system, _settings(environment)
        by_guid = system.pool_properties["guid"] + environment.dataset.removeprefix(system.pool)
        ours = [f"root=ZFS={by_guid}"]
        if self.by_bootfs and environment is system.default:
            ours = ["root=zfs:AUTO", f"rpool={system.pool}"]
        # It overrides each initrd's own /etc/hostid, so that all may import the pool.
        ours.append(f"spl.spl_hostid=0x{system.container.local[records.HOSTID]}")
        # Resuming after another environment has imported the pool would corrupt it.
        ours += ["ro", "nohibernate", f"beadm.esp={self.serial}"]

        inherited = environment.datasets[0].properties.get(records.ZFSBOOTMENU_ARGUMENTS, "")
        names = ("GRUB_CMDLINE_LINUX", f"GRUB_CMDLINE_LINUX_{'RECOVERY' if rescue else 'DEFAULT'}")
        words = _passed_on(inherited, *(settings.get(name, "") for name in names))
        if extra:
            # Any panic= removes the initramfs's shell, and panic=0 would never restart.
            words = [word for word in words if not word.startswith("panic=")]
        return [*ours, *extra, *words]


@cache
def _passed_on(zfsbootmenu_line: str, *grub_lines: str) -> Sequence[str]:
    words = [word.replace('"', "") for word in re.findall(r'(?:[^\s"]|"[^"]*")+', zfsbootmenu_line)]
    words += [word for line in grub_lines for word in shlex.split(line)]
    return [word for word in words if not _NOT_PASSED_ON.match(word) and word != "%{parent}"]


def essential_digests(menu_text: str) -> set[str]:
    """The files of the default entry, in a menu that is already on an ESP."""
    line = menu_text.partition(_ESSENTIAL)[2].partition("\n")[0]
    return set(line.split())


def _settings(environment: Environment) -> dict[str, str]:
    return (environment.inventory or Inventory()).settings


def _both_exist(kernel: Kernel) -> str:
    return f"[ -s /{KERNELS}/{kernel.image.digest} -a -s /{KERNELS}/{kernel.initrd.digest} ]"


def _title(environment: Environment, kernel: Kernel, width: int, note: str = "") -> str:
    created = time.strftime("%Y-%m-%d %H:%M", time.localtime(environment.created))
    # The note comes before the kernel, which a narrow screen may cut short.
    return f"{environment.name:<{width}}  {note and f'[{note}]':<9}  {created}  {kernel.version}"
