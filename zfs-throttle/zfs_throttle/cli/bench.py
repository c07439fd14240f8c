"""bench."""

from collections import Counter
from collections.abc import Mapping

import click

from zfs_throttle import fio, parameters
from zfs_throttle.activity import delays_so_far
from zfs_throttle.cli.common import SWITCHED_OFF, columns, pool_argument, time_text
from zfs_throttle.scratch import scratch
from zfscore.errors import Problem
from zfscore.shell import LOCAL, is_installed, run
from zfscore.terminal import (
    confirm,
    echo_json,
    echo_warnings,
    json_option,
    require_root,
    size_text,
    yes_option,
)
from zfscore.units import parse_size

_SMALL, _SMALL_FILE, _SMALL_PER_SECOND = 4 << 10, 64 << 20, 50
_PERCENTS = (50, 90, 99, 100)
_BAR = 24

Runs = Mapping[str, Mapping[str, fio.Result]]


def _block(_: click.Context, __: click.Parameter, text: str) -> int:
    if (size := parse_size(text)) is None or size not in (1 << power for power in range(15, 25)):
        raise click.BadParameter("Give a power of two from 32K to 16M.")
    return size


@click.command()
@pool_argument
@click.option("--block", default="1M", callback=_block, metavar="SIZE", show_default=True)
@click.option("--writers", default=4, type=click.IntRange(1, 64), show_default=True)
@click.option("--ramp", default=15, type=click.IntRange(0, 3600), show_default=True)
@click.option("--seconds", default=30, type=click.IntRange(1, 3600), show_default=True)
@yes_option
@json_option
def bench(
    pool: str, block: int, writers: int, ramp: int, seconds: int, yes: bool, as_json: bool
) -> None:
    """Time 4 KiB writes beside large writers, with the patch off and on.

    Each run first writes for --ramp seconds to saturate the pool, and then measures.
    """
    require_root()
    if not is_installed("fio"):
        raise Problem("fio is not installed.", try_next="On Debian: apt install fio")
    throttle = parameters.read_throttle()
    modes: dict[str, dict[str, int]] = {"stock": {}}
    if throttle.unit is None:
        notice = Problem("This module has no patch to compare.", "", "See: zfs-throttle install")
        echo_warnings([notice])
    else:
        unit = throttle.unit or parameters.DEFAULT_UNIT
        modes = {"stock": {parameters.UNIT: 0}, "patched": {parameters.UNIT: unit}}
    echo_warnings([SWITCHED_OFF] * (throttle.unit == 0))
    confirm(f"This saturates {pool} for {len(modes) * (ramp + seconds)} s or more. Go on?", yes)

    # A block that is written again while it is still dirty would cost the disks nothing.
    file_size = (2 * throttle.dirty_max // writers // block + 1) * block
    needs = 2 * (writers * file_size + _SMALL_FILE)
    runs = {}
    with scratch(pool, {"small": _SMALL, "large": block}, needs) as folder:
        paced: dict[str, str | int] = {"rw": "randwrite", "rate_iops": _SMALL_PER_SECOND}
        groups = [
            fio.Writers("small", folder / "small", _SMALL, 1, _SMALL_FILE, paced),
            fio.Writers("large", folder / "large", block, writers, file_size),
        ]
        for mode, values in modes.items():
            click.echo(f"Running {mode}", err=True)
            run(LOCAL, "zpool", "sync", pool)
            before = delays_so_far()
            with parameters.changed(values):
                runs[mode] = fio.measure(groups, ramp, seconds)
            if delays_so_far() - before < sum(result.writes for result in runs[mode].values()):
                why = "The ramp was too short, or the pool keeps up with these writers."
                echo_warnings([Problem(f"{pool} was not saturated for the whole run.", why)])
            for file in folder.glob("*/*"):
                file.unlink()
    if as_json:
        echo_json({mode: {k: _as_dict(r) for k, r in run.items()} for mode, run in runs.items()})
    else:
        click.echo("\n".join(_report(runs, {"small": _SMALL, "large": block})))


def _buckets(result: fio.Result) -> Counter[int]:
    """The writes that took up to each power of two microseconds."""
    buckets: Counter[int] = Counter()
    for nanoseconds, writes in result.latencies.items():
        buckets[(max(nanoseconds - 1, 0) // 1000).bit_length()] += writes
    return buckets


def _as_dict(result: fio.Result) -> dict[str, object]:
    return {
        "writes": result.writes,
        "bytes_per_second": result.bytes_per_second,
        "percentiles_ns": {percent: result.percentile(percent) for percent in _PERCENTS},
        "histogram_ns": {1000 << power: n for power, n in sorted(_buckets(result).items())},
    }


def _report(runs: Runs, sizes: Mapping[str, int]) -> list[str]:
    rows = [["Writes", "Throttle", "Done", "Speed", "p50", "p90", "p99", "Longest"]]
    drawings = []
    for kind, size in sizes.items():
        results = {mode: run[kind] for mode, run in runs.items()}
        for mode, result in results.items():
            times = (time_text(result.percentile(percent)) for percent in _PERCENTS)
            speed = f"{size_text(result.bytes_per_second)}/s"
            rows.append([size_text(size), mode, str(result.writes), speed, *times])
        drawings += ["", *_histogram(f"{size_text(size)} in", results)]
    return [*columns(rows, left=2), *drawings]


def _histogram(title: str, results: Mapping[str, fio.Result]) -> list[str]:
    buckets = {mode: _buckets(result) for mode, result in results.items()}
    powers = [power for each in buckets.values() for power in each]
    rows = [[title, *results]]
    for power in range(min(powers, default=1), max(powers, default=0) + 1):
        shares = (each[power] / max(each.total(), 1) for each in buckets.values())
        bars = (f"{'#' * round(share * _BAR) or '.'} {share:.1%}" * bool(share) for share in shares)
        rows.append([f"<= {time_text(1000 << power):>7}", *(bar.ljust(_BAR + 7) for bar in bars)])
    return columns(rows, left=3)
