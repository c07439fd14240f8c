"""What replication asks of a machine: memory, and logins when many clients come at once."""

import pwd
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import tools
from rig import sh
from table import Case

_CLIENTS = 20
_TRANSPORTS = ("agent", "plain")


def clients(rig, meter, chance, _options):
    """Each client is a route of its own, with five datasets."""
    rig.new_source(1, chance)
    tops = [f"{rig.top}/{number}" for number in range(_CLIENTS)]
    rig.datasets = [f"{top}{child}" for top in tops for child in ("", "/a", "/b", "/c", "/d")]
    sh(f"echo {' '.join(rig.datasets[1:])} | xargs -n1 zfs create -p")
    case = Case(f"{_CLIENTS} clients at once", ())
    for transport in _TRANSPORTS:
        rig.new_target()
        rig.snapshot(1, lambda: 100 << 10, chance)
        routes = [
            f'[[target]]\ndataset = "{top}"\nhost = "localhost"\nuser = "{rig.account}"\n'
            f'remote = "{rig.target}"\nname = "{number}"\ntime = "manual"\n'
            f'transport = "{transport}"\n'
            for number, top in enumerate(tops)
        ]
        Path("/etc/lpreserver/config.toml").write_text("\n".join(routes))
        command = f"echo {' '.join(tops)} | xargs -n1 -P{_CLIENTS} lpreserver replicate run"
        cost, _ = meter.measure(command, rig.target)
        if rig.guids(rig.top) != rig.guids(rig.target):
            raise SystemExit("A client did not make a complete replica")
        case.add(transport, cost)
    return [case]


def _resident_mib(account):
    """The memory of lpreserver and all its helpers, on the source's side and on the target's."""
    sides, receiver = [0, 0], pwd.getpwnam(account).pw_uid
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            is_target = process.stat().st_uid == receiver
            if is_target or (process / "comm").read_text().strip() in ("lpreserver", "ssh", "zfs"):
                rollup = (process / "smaps_rollup").read_text()
                sides[is_target] += int(rollup.split("Pss:")[1].split()[0]) / 1024
    return sides


def memory(rig, _meter, chance, _options):
    print("\n| Peak memory, MiB | Transport | Source | Target |\n|---|---|---|---|")
    for case, count, size, compression in [
        ("100 streams of 900 KiB", 100, 900 << 10, "lz4"),
        ("one of 1 GiB, through lz4", 1, 1 << 30, "off"),
    ]:
        rig.new_source(count, chance, compression)
        rig.new_target()
        rig.snapshot(1, lambda size=size: size, chance)
        for tool in _TRANSPORTS:
            tools.prepare(rig, tool)
            peaks, place = [0, 0], tools.replica(rig, tool)
            command = ["lpreserver", "replicate", "run", rig.top, place]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
                while run.poll() is None:
                    peaks = list(map(max, peaks, _resident_mib(rig.account)))
                    time.sleep(0.2)
            if rig.guids(place) != rig.guids(rig.top):
                raise SystemExit(f"{tool} did not make a complete replica")
            print(f"| {case} | {tool} | {peaks[0]:.0f} | {peaks[1]:.0f} |", flush=True)
    return []
