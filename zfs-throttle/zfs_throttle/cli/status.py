"""status and top."""

import json
import shutil
import sys
from contextlib import suppress
from itertools import count, islice
from typing import Any

import click

from zfs_throttle.activity import Activity, PoolActivity, observe
from zfs_throttle.cli.common import SWITCHED_OFF, columns, imported_pool, time_text
from zfs_throttle.parameters import Throttle, read_throttle
from zfscore.terminal import echo_json, echo_warnings, json_option, printable, size_text

_EXAMPLES = (4 << 10, 128 << 10, 1 << 20)
_BAR = 30
_MOST_NAMES = 5

_pool = click.argument("pool", required=False, callback=imported_pool)
_interval = click.option(
    "--interval",
    "-d",
    type=click.FloatRange(0.1, 3600),
    default=1.0,
    metavar="SECONDS",
    help="How long to watch for one report; 1 by default.",
)


@click.command()
@_pool
@_interval
@json_option
def status(pool: str | None, interval: float, as_json: bool) -> None:
    """Show dirty data against its limits, the delay, and who pays it."""
    throttle, activity = read_throttle(), observe(pool, interval)
    if as_json:
        echo_json(_as_dict(throttle, activity))
    else:
        click.echo("\n".join(_lines(throttle, activity)))
    echo_warnings([SWITCHED_OFF] * (throttle.unit == 0))


@click.command()
@_pool
@_interval
@click.option("--count", "-n", "reports", type=click.IntRange(1), help="Stop after this many.")
@json_option
def top(pool: str | None, interval: float, reports: int | None, as_json: bool) -> None:
    """Repeat the status until Ctrl-C. JSON comes as one report a line."""
    with suppress(KeyboardInterrupt):
        for _ in islice(count(), reports):
            throttle, activity = read_throttle(), observe(pool, interval)
            if as_json:
                click.echo(json.dumps(_as_dict(throttle, activity)))
            elif sys.stdout.isatty():
                click.clear()
                height = shutil.get_terminal_size().lines
                click.echo("\n".join(_lines(throttle, activity)[: height - 1]))
            else:
                click.echo("\n".join([*_lines(throttle, activity), ""]))


def _as_dict(throttle: Throttle, activity: Activity) -> dict[str, Any]:
    return {
        "patched": throttle.unit is not None,
        "unit_bytes": throttle.unit,
        "delay_scale": throttle.scale,
        "dirty_estimate_bytes": activity.dirty_estimate,
        "delay_from_bytes": throttle.start,
        "dirty_max_bytes": throttle.dirty_max,
        "stops_per_second": activity.stops_per_second,
        "log_delays_per_second": activity.log_delays_per_second,
        "pools": {
            pool.name: {
                "dirty_bytes": pool.dirty,
                "delay_ns": _delays(throttle, pool),
                "waits_per_second": pool.waits_per_second,
                "wait_p50_ns": pool.median_wait,
                "wait_p99_ns": pool.long_wait,
                **{kind: waits._asdict() for kind, waits in pool.kinds.items()},
                "bytes_per_second": pool.writers,
            }
            for pool in activity.pools
        },
        "waiting": activity.waiting,
    }


def _delays(throttle: Throttle, pool: PoolActivity) -> dict[int, int]:
    return {size: round(throttle.delay(pool.dirty, size)) for size in _EXAMPLES if pool.dirty}


def _lines(throttle: Throttle, activity: Activity) -> list[str]:
    lines = [
        f"Module   {_module(throttle)}",
        f"Limits   delays begin at {size_text(throttle.start)} of dirty data,"
        f" writes stop at {size_text(throttle.dirty_max)}",
    ]
    if not any(pool.dirty for pool in activity.pools):
        lines.append(f"Dirty    {_bar(throttle, activity.dirty_estimate)}, roughly, in all pools")
    if activity.stops_per_second:
        lines.append(f"Stopped  {activity.stops_per_second:.1f} writes/s at the limit")
    if activity.log_delays_per_second:
        lines.append(f"Log      {activity.log_delays_per_second:.1f} writes/s delayed by its size")
    for pool in activity.pools:
        lines += ["", *_pool_lines(throttle, pool)]
    if not activity.pools:
        lines += ["", "No pool is imported."]
    if activity.waiting:
        rows = [[printable(name), f"{n:.1f}"] for name, n in activity.waiting.items()]
        lines += ["", *columns([["Waiting", "Threads"], *rows[: 2 * _MOST_NAMES]])]
    return lines


def _module(throttle: Throttle) -> str:
    from zfs_throttle.dkms import is_hooked

    if throttle.unit is None:
        return "stock" + " (the patch is installed, but not in the loaded module)" * is_hooked()
    return "patched" if throttle.unit else "patched, but switched off"


def _bar(throttle: Throttle, dirty: int) -> str:
    filled = min(_BAR, _BAR * dirty // max(throttle.dirty_max, 1))
    bar, mark = ("#" * filled).ljust(_BAR, "."), _BAR * throttle.start_percent // 100
    return f"[{bar[:mark]}|{bar[mark:]}] {size_text(dirty)}"


def _pool_lines(throttle: Throttle, pool: PoolActivity) -> list[str]:
    heading = f"{pool.name}: nothing waited"
    if pool.waits_per_second:
        heading = (
            f"{pool.name}: {pool.waits_per_second:.1f} waits/s, p50 <="
            f" {time_text(pool.median_wait)}, p99 <= {time_text(pool.long_wait)}"
        )
    kinds = [
        [
            f"  {kind} writes",
            f"{waits.per_second:.1f}/s",
            f"{time_text(waits.mean_ns)} each",
        ]
        for kind, waits in pool.kinds.items()
        if waits.per_second
    ]
    writers = [[f"  {name}", f"{size_text(speed)}/s"] for name, speed in pool.writers.items()]
    delays = [f"{time_text(ns)} for {size_text(n)}" for n, ns in _delays(throttle, pool).items()]
    level = [f"  dirty  {_bar(throttle, pool.dirty or 0)}", f"  delay  {', '.join(delays)}"]
    return [heading, *level * bool(delays), *columns(kinds), *columns(writers[:_MOST_NAMES])]
