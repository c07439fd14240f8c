"""tune."""

import os
import shlex

import click

from zfs_throttle import blocks, dkms, parameters, tuning
from zfs_throttle.activity import imported_pools
from zfs_throttle.cli.common import SWITCHED_OFF, imported_pool
from zfscore.errors import Problem
from zfscore.terminal import echo_json, echo_problem, json_option, require_root, size_text
from zfscore.units import parse_rate


def _speed(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    speed = None if text is None else parse_rate(text)
    if text is not None and not 100 << 10 <= (speed or 0) <= 1 << 40:
        raise click.BadParameter("Give bytes per second from 100K to 1T, such as 150M.")
    return speed


def _awaits_reboot(*, is_patched: bool) -> bool:
    running = (build for build in dkms.builds() if build.kernel == os.uname().release)
    return any(build.is_patched() != is_patched for build in running)


@click.command()
@click.argument("pool", required=False, callback=imported_pool)
@click.option("--speed", callback=_speed, metavar="RATE", help="Such as 150M; do not measure it.")
@click.option("--apply", "applies", is_flag=True, help="Use the settings now and after reboots.")
@click.option("--reset", is_flag=True, help="Undo --apply.")
@json_option
def tune(pool: str | None, speed: int | None, applies: bool, reset: bool, as_json: bool) -> None:
    """Recommend settings for the speed at which POOL writes."""
    if applies or reset or not speed:
        require_root()
    if reset:
        if pool or speed or applies or as_json:
            raise click.UsageError("--reset takes nothing else.")
        lines = [f"{name} is back at {value}" for name, value in tuning.reset().items()]
        click.echo("\n".join(lines) or "zfs-throttle has applied no settings.")
        return
    if not pool:
        raise click.UsageError("Name the pool.")
    throttle = parameters.read_throttle()
    if throttle.unit == 0:
        echo_problem(SWITCHED_OFF, "WARNING")
        # The next boot switches it on again.
        throttle = throttle._replace(unit=parameters.DEFAULT_UNIT)
    if applies and _awaits_reboot(is_patched=throttle.unit is not None):
        raise Problem(
            "Nothing was changed.",
            "The next boot loads another module, which needs other settings.",
            "Reboot first.",
        )
    if not speed:
        click.echo(f"Measuring how fast {pool} writes", err=True)
        speed = tuning.measure_speed(pool)
    block = blocks.commonest(blocks.by_property(pool))
    advice = tuning.recommend(throttle, speed, block, tuning.usual_dirty_max())
    settings = {
        name: {"current": parameters.read(name), "recommended": value, "reason": reason}
        for name, (value, reason) in advice.items()
    }
    if others := [name for name in imported_pools() if name != pool]:
        warning = Problem(
            f"These settings also hold for {', '.join(others)}.",
            "ZFS has one set for all pools, and a small dirty data limit slows a fast pool down.",
        )
        echo_problem(warning, "WARNING")
    if applies:
        tuning.apply({name: value for name, (value, _) in advice.items()})
    if as_json:
        echo_json({"bytes_per_second": speed, "applied": applies, "settings": settings})
        return
    click.echo(
        f"For the {'patched' if throttle.unit else 'stock'} throttle, at {size_text(speed)}/s:\n"
    )
    for name, setting in settings.items():
        click.echo("{}: {current} -> {recommended}\n  {reason}".format(name, **setting))
    again = shlex.join(["zfs-throttle", "tune", pool, "--speed", f"{speed >> 10}K", "--apply"])
    click.echo(f"\nApplied, and kept in {tuning.FILE}" if applies else f"\nTo use them: {again}")
