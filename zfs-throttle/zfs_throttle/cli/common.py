"""Arguments and wording that the commands share."""

from collections.abc import Sequence

import click

from zfs_throttle import parameters
from zfscore.errors import Problem


def imported_pool(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from zfs_throttle.activity import imported_pools

    if name is not None and name not in (pools := imported_pools()):
        others = f"There are: {', '.join(pools)}" if pools else "Nor is any other."
        raise Problem(f"No pool named {name!r:.80} is imported.", others)
    return name


_SWITCH = parameters.FOLDER / parameters.UNIT
SWITCHED_OFF = Problem(
    f"The patch is switched off: {parameters.UNIT} is 0.",
    try_next=f"Switch it on with: echo {parameters.DEFAULT_UNIT} > {_SWITCH}",
)
pool_argument = click.argument("pool", callback=imported_pool)


def time_text(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "-"
    for unit, factor in (("us", 1000), ("ms", 1000), ("s", 1000), ("min", 60), ("h", 60)):
        nanoseconds /= factor
        if nanoseconds < {"s": 120, "min": 120}.get(unit, 999.5):
            break
    return f"{nanoseconds:.{int(nanoseconds < 9.95)}f} {unit}"


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            (cell.ljust if n < left else cell.rjust)(widths[n]) for n, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
