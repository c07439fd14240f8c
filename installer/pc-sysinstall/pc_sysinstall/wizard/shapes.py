"""The pools that some disks can form."""

from collections.abc import Sequence
from typing import NamedTuple

from pc_sysinstall.plan.layout import capacity


class Shape(NamedTuple):
    title: str
    # As the configuration spells it.
    kind: str
    # Disks in each group.
    width: int
    survives: str
    recommended: str

    def groups(self, items: Sequence[int]) -> list[Sequence[int]]:
        return [items[start : start + self.width] for start in range(0, len(items), self.width)]

    def usable_mib(self, sizes_mib: Sequence[int]) -> int:
        return sum(capacity(self.kind, group) for group in self.groups(sizes_mib))

    def vdevs(self, disks: Sequence[str]) -> str:
        """The end of a partition line. The first disk is the block's own, and is not named."""
        words = []
        for group in self.groups(range(len(disks))):
            words += [f"{self.kind or 'stripe'}:", *(disks[n] for n in group if n)]
        return f" ({' '.join(words)})" if disks[1:] else ""


def shapes_for(count: int) -> list[Shape]:
    """The one to recommend comes first."""
    if count == 1:
        return [Shape("single disk", "", 1, "no disk", "1")]
    found = [Shape("mirror", "mirror", count, f"{count - 1} of {count}", "2 or 3")]
    for parity, recommended in ((1, "3 or 5"), (2, "4, 6 or 10"), (3, "7 or 11")):
        if count >= parity + 2:
            name = f"raidz{parity}"
            found.append(Shape(name, name, count, f"{parity} of {count}", recommended))
    if count >= 4:
        found.sort(key=lambda shape: shape.kind != "raidz2")
        if count % 2 == 0:
            found.append(Shape("mirrored pairs", "mirror", 2, "1 of each 2", "4 or more"))
    return [*found, Shape("stripe", "", count, "no disk", "none")]
