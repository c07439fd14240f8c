"""blocks."""

import click

from zfs_throttle.blocks import by_property, by_scan, groups_of, mean_block_size, resilver_seconds
from zfs_throttle.cli.common import columns, pool_argument, time_text
from zfscore.terminal import counted, echo_json, json_option, require_root, size_text

_MOST_NAMES = 3


@click.command()
@pool_argument
@click.option(
    "--iops",
    default=100,
    type=click.IntRange(1),
    show_default=True,
    help="One disk's random reads per second.",
)
@click.option("--scan", is_flag=True, help="Count the blocks on disk, which can take hours.")
@json_option
def blocks(pool: str, iops: int, scan: bool, as_json: bool) -> None:
    """Show the block sizes in POOL, and how long a resilver takes at worst."""
    if scan:
        require_root()
    shares = by_scan(pool) if scan else by_property(pool)
    mean = mean_block_size(shares)
    resilvers = {
        group.name: {
            "now": resilver_seconds(group.allocated, mean, iops),
            "full": resilver_seconds(group.size, mean, iops),
            **{str(s.block_size): resilver_seconds(group.size, s.block_size, iops) for s in shares},
        }
        for group in groups_of(pool)
    }
    if as_json:
        sizes = [share._asdict() for share in shares]
        echo_json({"sizes": sizes, "mean_block_size": round(mean), "resilver_seconds": resilvers})
        return
    rows = [[size_text(s.block_size), _names(s.datasets), size_text(s.bytes)] for s in shares]
    click.echo("\n".join(columns([["Block size", "Datasets" * (not scan), "Data"], *rows], left=2)))
    if not resilvers:
        click.echo(f"\n{pool} has no mirror or raidz, so a lost disk cannot be resilvered.")
        return
    cases = {"now": "with today's data", "full": "when full of such data"}
    # A scan finds a little metadata in every size.
    common = [s for s in shares if not scan or 100 * s.bytes > sum(s.bytes for s in shares)]
    cases |= {str(s.block_size): f"when full of {size_text(s.block_size)} blocks" for s in common}
    rows = [[f"Resilver at worst, at {iops} reads/s", *resilvers]]
    for key, words in cases.items():
        rows.append([words, *(time_text(times[key] * 1e9) for times in resilvers.values())])
    click.echo("\n".join(["", *columns(rows)]))
    if not scan:
        click.echo("\nThat assumes full-size blocks. Small files take longer; --scan counts them.")


def _names(datasets: list[str]) -> str:
    more = len(datasets) - _MOST_NAMES
    return ", ".join(datasets[:_MOST_NAMES]) + f" and {counted(more, 'other')}" * (more > 0)
