"""Bringing one ESP to the wanted state, through states that all boot."""

from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from beadm.boot import script
from beadm.boot.esp import PREALLOCATED, Esp
from beadm.boot.inventory import digest_of
from beadm.boot.menu import Menu, essential_digests
from beadm.boot.selection import no_room, space_for
from beadm.records import Blob
from zfscore.errors import Problem


class Update(NamedTuple):
    esp: Esp
    menu: Menu
    # Absent or damaged.
    missing: set[Blob]
    # The small files that differ, in the order in which to write them.
    files: dict[str, bytes]

    @property
    def unused(self) -> set[str]:
        return self.esp.kernel_files().keys() - {blob.digest for blob in self.menu.selection.blobs}


def in_use(esp: Esp) -> set[Blob]:
    """What the ESP's present menu boots by default."""
    menus = (esp.read(name).decode("latin-1") for name in (script.MENU, script.SPARE_MENU))
    digests = set().union(*map(essential_digests, menus))
    return {Blob(name, size) for name, size in esp.kernel_files().items() if name in digests}


def plan_update(esp: Esp, menu: Menu, extra: Mapping[str, bytes], *, verify: bool) -> Update:
    """`extra` holds the files that do not follow from the menu. `verify` reads every kernel."""
    sizes = esp.kernel_files()
    missing = {
        blob
        for blob in menu.selection.blobs
        if sizes.get(blob.digest) != blob.size
        or ((verify or esp.was_dirty) and digest_of(_place(esp, blob)) != blob)
    }
    text = menu.text().encode()
    wanted = {
        **{
            name: blank
            for name, blank in PREALLOCATED.items()
            if not esp.is_writable_in_place(name)
        },
        **_theme(),
        script.TRIAL_SUMS: menu.trial_sums().encode(),
        script.MENU: text,
        script.SPARE_MENU: text,
        **extra,
    }
    return Update(esp, menu, missing, {n: c for n, c in wanted.items() if esp.read(n) != c})


def apply_update(update: Update, source_of: Callable[[Blob], Path]) -> None:
    esp = update.esp
    # Room for the menu too, which is written twice.
    needed = space_for(update.missing) + 2 * sum(map(len, update.files.values())) + (1 << 20)
    if needed > esp.free_space():
        esp.remove_kernel_files(update.unused - {blob.digest for blob in in_use(esp)})
    if needed > esp.free_space():
        raise no_room(needed - esp.free_space())

    for blob in update.missing:
        esp.write(f"{script.KERNELS}/{blob.digest}", source_of(blob))
        if digest_of(_place(esp, blob)) != blob:
            esp.remove_kernel_files([blob.digest])
            raise Problem(
                "The boot menu was left as it was",
                "A kernel or initrd changed while it was being copied.",
                "Run: beadm doctor --fix",
            )
    for name, content in update.files.items():
        esp.write(name, content)
    esp.remove_kernel_files(update.unused)


def _place(esp: Esp, blob: Blob) -> Path:
    return esp.path / script.KERNELS / blob.digest


def _theme() -> dict[str, bytes]:
    files = resources.files("beadm_theme").iterdir()
    return {
        f"{script.THEME}/{file.name}": file.read_bytes()
        for file in files
        if file.name.endswith((".txt", ".png"))
    }
