"""Making every ESP agree with the pool."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from beadm import faults, marks, mounting, records
from beadm.boot import esp as esps
from beadm.boot import inventory, script
from beadm.boot.esp import Esp
from beadm.boot.menu import Menu
from beadm.boot.selection import checked_default, select
from beadm.boot.update import Update, apply_update, in_use, plan_update
from beadm.model import Environment, System
from beadm.observe import including, observe
from beadm.records import Blob, Inventory
from zfscore.errors import Problem

OTHER_SYSTEMS = Path("/var/lib/beadm/others.cfg")
_REPAIR = "Run: beadm doctor --fix"


def inspect(environment: Environment, root: Path, *, reread_settings: bool = False) -> Environment:
    """Records what the environment, which is mounted at `root`, holds now."""
    found = inventory.take(root, environment.inventory, reread_settings=reread_settings)
    top = marks.set_marks(environment, {records.INVENTORY: found.encode()})
    return environment._replace(datasets=(top, *environment.datasets[1:]), inventory=found)


def publish(container: str, *, by_bootfs: bool = False, verify: bool = False) -> list[Problem]:
    """Rewrites the menu on every ESP that is there. Returns warnings."""
    with Publisher(observe(container)) as publisher:
        return publisher.run(by_bootfs=by_bootfs, verify=verify)


@contextmanager
def all_esps(system: System) -> Iterator[tuple[list[Esp], list[Problem]]]:
    """The ESPs that could be mounted, and the errors of those that are there but could not."""
    with ExitStack() as stack:
        found, failures = [], []
        for uuid in filter(esps.is_present, system.esps):
            try:
                found.append(stack.enter_context(esps.opened(uuid)))
            except (Problem, OSError) as error:
                failures.append(_failure(esps.device_name(uuid), error))
        yield found, failures


class Publisher(ExitStack):
    """Keeps the ESPs, and the environments whose kernels they lack, mounted."""

    def __init__(self, system: System) -> None:
        super().__init__()
        self.system = system
        self._roots: dict[str, Path] = {}
        self.esps, self.failures = self.enter_context(all_esps(system))
        self._generation = max(map(_generation, self.esps), default=0)

    def run(self, *, by_bootfs: bool = False, verify: bool = False) -> list[Problem]:
        """Raises unless an ESP has the new menu. The others then defer to that one."""
        updates = self.plan(by_bootfs=by_bootfs, verify=verify)
        may_gain_room = any(u.menu.selection.crowded_out and u.unused for u in updates)
        self._apply(updates)
        if may_gain_room:
            self._apply(updates := self.plan(by_bootfs=by_bootfs))
        absent = [absent_warning(uuid) for uuid in self.system.esps if not esps.is_present(uuid)]
        return self.failures + absent + self._note_crowding(updates)

    def plan(self, *, by_bootfs: bool = False, verify: bool = False) -> list[Update]:
        self._inspect([e for e in self.system.environments if not e.inventory])
        while True:
            checked_default(self.system)
            updates = []
            for esp in list(self.esps):
                with self._unless_it_fails(esp):
                    updates.append(self._plan_one(esp, by_bootfs, verify))
            self._require_an_esp()
            missing = {blob for update in updates for blob in update.missing}
            # Files may have changed since they were recorded, so a source is inspected first.
            sources = {e.name: e for e in map(self._holder, missing) if e.name not in self._roots}
            if not sources:
                return updates
            self._inspect(list(sources.values()))

    def _apply(self, updates: Sequence[Update]) -> None:
        marks.stop_self_mounting(self.system)
        is_changed = any(update.missing or update.files for update in updates)
        self._generation += is_changed
        generation = f"set generation={self._generation}\n".encode()
        for update in updates:
            with self._unless_it_fails(update.esp):
                apply_update(update, self._source)
                if update.esp.read(script.GENERATION) != generation:
                    update.esp.write(script.GENERATION, generation)
        self._require_an_esp()

    @contextmanager
    def _unless_it_fails(self, esp: Esp) -> Iterator[None]:
        """One sick disk of a mirror must not stand in the way of the others."""
        try:
            yield
        except (Problem, OSError) as error:
            self.esps.remove(esp)
            self.failures.append(_failure(esp.device, error))

    def _require_an_esp(self) -> None:
        if not self.esps:
            absent = Problem("The boot menu cannot be updated", "No ESP is connected.", _REPAIR)
            raise [*self.failures, absent][0]

    def _note_crowding(self, updates: Sequence[Update]) -> list[Problem]:
        crowded = {name for update in updates for name in update.menu.selection.crowded_out}
        for environment in self.system.environments:
            is_out = environment.name in crowded
            marks.set_marks(environment, {records.CROWDED_OUT: "yes" if is_out else ""})
        warning = Problem(
            f"An ESP is full, so its menu leaves out: {', '.join(sorted(crowded))}",
            "They can still be activated.",
            "Make room with: beadm destroy NAME",
        )
        return [warning] if crowded else []

    def _plan_one(self, esp: Esp, by_bootfs: bool, verify: bool) -> Update:
        menu = Menu(
            self.system, select(self.system, esp.capacity(), in_use(esp)), esp.serial, by_bootfs
        )
        siblings = [other.serial for other in self.esps if other is not esp]
        folders = [esp.path / script.EFI_LOADER, *esp.path.glob(f"{script.HOME}/bios-*/grub")]
        if esp.read("EFI/BOOT/grub.cfg").startswith(script.NOTICE.encode()):
            folders.append(esp.path / "EFI/BOOT")
        stub = script.stub(esp.serial, siblings).encode()
        extra = {str(folder.relative_to(esp.path) / "grub.cfg"): stub for folder in folders}
        if self.system.running and OTHER_SYSTEMS.exists():
            extra[script.OTHERS] = OTHER_SYSTEMS.read_bytes()
        return plan_update(esp, menu, extra, verify=verify)

    def _inspect(self, environments: Sequence[Environment]) -> None:
        fresh = []
        for environment in environments:
            if not faults.why_unmountable(environment):
                root = self.enter_context(mounting.opened(self.system, environment))
                self._roots[environment.name] = root
                fresh.append(inspect(environment, root))
        if fresh:
            self.system = including(self.system, fresh)

    def _holder(self, blob: Blob) -> Environment:
        holders = [
            e
            for e in self.system.environments
            if not faults.why_unmountable(e) and _version_with(e, blob)
        ]
        return max(holders, key=lambda e: (e.name in self._roots, e.dataset == self.system.root))

    def _source(self, blob: Blob) -> Path:
        holder = self._holder(blob)
        version, position = _version_with(holder, blob)[0]
        return inventory.paths(self._roots[holder.name], version)[position]


def _version_with(environment: Environment, blob: Blob) -> list[tuple[str, int]]:
    kernels = (environment.inventory or Inventory()).kernels
    return [(k.version, k.blobs.index(blob)) for k in kernels if blob in k.blobs]


def _generation(esp: Esp) -> int:
    with suppress(OSError):
        if found := re.search(rb"=(\d+)", esp.read(script.GENERATION)):
            return int(found[1])
    return 0


def _failure(device: str, error: Problem | OSError) -> Problem:
    cause = error if isinstance(error, Problem) else Problem(str(error))
    why = cause.why if cause.try_next else str(cause)
    return Problem(f"The boot menu on {device} was not updated", why, cause.try_next or _REPAIR)


class AbsentEsp(Problem):
    pass


def absent_warning(partition_uuid: str) -> Problem:
    return AbsentEsp(
        f"The ESP with PARTUUID {partition_uuid} is not connected",
        "It is brought up to date at the first boot or change after it returns.",
        "If its disk has left the pool: beadm doctor --fix",
    )
