"""Times lpreserver beside its peers, on scratch pools."""

import argparse
import random
from functools import partial

import commands
import loads
import meter
import races
import rig
import table
import tools

PARTS = {
    **{name: partial(races.run, race) for name, race in races.RACES.items()},
    "commands": commands.run,
    "clients": loads.clients,
    "memory": loads.memory,
}
TOOLS = [*tools.OURS, "pipe", *tools.PEERS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=tools.installed(TOOLS))
    rig.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with rig.set_up(options) as scratch, meter.metering(scratch) as counters:
        version = rig.sh("zfs version").split()[0]
        print(f"{version}, seed {options.seed}: {', '.join(options.tools)}", flush=True)
        for name in options.parts:
            cases = PARTS[name](scratch, counters, random.Random(f"{options.seed} {name}"), options)
            if rows := [row for case in cases for row in case.rows()]:
                print("", table.HEADING, *rows, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
