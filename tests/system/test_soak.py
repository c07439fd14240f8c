"""The daemon, left alone between two machines while things go wrong. SOAK_SEED varies it."""

import os
import random

import pytest

from tests.lab.cable import cabled
from tests.system.scene import Scene

pytestmark = pytest.mark.two_machines
KEPT_HERE, KEPT_THERE = 6, 12
DAEMON = "$(systemctl show -P MainPID lpreserver)"
SILENCE = """
nft 'add table inet soak; add chain inet soak in { type filter hook input priority 0; };
    add rule inet soak in iifname eth1 drop'
"""
# Each has the side that it strikes, what it does there, and what ends it some cycles later.
FAULTS = {
    "kill the daemon": ("client", f"pid={DAEMON}; ((pid == 0)) || kill -9 $pid", ""),
    "kill its jobs": ("client", f"kill -9 $(pgrep --parent {DAEMON} -f lpreserve[r]) || true", ""),
    "kill the far end": ("server", "kill -9 $(pgrep --uid backupuser) || true", ""),
    "cut the link": ("client", "ss --kill dst 192.0.2.2 > /dev/null", ""),
    "silence the link": ("server", SILENCE, "nft flush ruleset"),
    "fill the target": (
        "server",
        "zfs set quota=$(zfs get -Hpo value used $B) $B || true",
        "zfs set quota=none $B",
    ),
    "step the clock on": ("client", "date -s '26 hours'", ""),
    "step the clock back": ("client", "date -s '3 hours ago'", ""),
    "cut the client's power": ("client", None, ""),
    "cut the server's power": ("server", None, ""),
}


class Soak:
    def __init__(self, machines, way, seed):
        self.random = random.Random(seed)
        self.client, self.server = (Scene(guest, "soak") for guest in machines)
        self.names, self.cycle, self.endings = ["a", "b"], 0, {}
        # The snapshots of the top dataset that each side has ever shown, oldest first.
        self.seen = {"client": {}, "server": {}}
        self.keeps = {"client": KEPT_HERE, "server": KEPT_THERE}
        if way == "append-only":
            key = self.client.sh("lpreserver replicate key")
            self.server.sh(f"echo '{key}' | lpreserver client add $B --key -")
            self.keeps["server"] = 10**6
        options = {"time": "sync", "keep": KEPT_THERE, "retries": 2, "bwlimit": "1M"}
        route = self.server.route(way.replace("append-only", "auto"), "full", **options)
        schedule = self.client.schedule(KEPT_HERE, "10s")
        self.client.configure(schedule=[schedule], target=[route])
        self.client.sh("zfs create $S/a; zfs create $S/b; lpreserver daemon --install; sync")
        self.server.sh("sync")

    def turn(self, fault):
        self.cycle += 1
        self.change_something()
        for name in [name for name, (cycle, *_) in self.endings.items() if cycle <= self.cycle]:
            self.end(name)
        if fault:
            side, script, ending = FAULTS[fault]
            scene = getattr(self, side)
            scene.sh(script) if script else scene.guest.cut_power()
            if ending:
                self.endings[fault] = (self.cycle + self.random.randint(2, 8), scene, ending)
        self.check_retention()

    def end(self, fault):
        _, scene, script = self.endings.pop(fault)
        scene.sh(script)

    def change_something(self):
        name, new = self.random.choice(self.names), f"d{self.cycle}"
        deed = self.random.choices(["write", "rename", "clone", "snapshot"], [14, 2, 1, 2])[0]
        script = f"fill $S/{name} {self.random.randint(1, 1500)}K file{self.cycle % 3}\n"
        if deed == "rename":
            script += f"zfs rename $S/{name} $S/{new}"
            self.names[self.names.index(name)] = new
        elif deed == "clone" and len(self.names) < 6:
            script += f"zfs snapshot $S/{name}@for-{new}; zfs clone $S/{name}@for-{new} $S/{new}"
            self.names.append(new)
        elif deed == "snapshot":
            script += f"zfs snapshot -r $S@manual-{self.cycle}"
        self.client.sh(f"{script}\nsleep {self.random.uniform(0, 1):.1f}")

    def check_retention(self):
        for side, seen in self.seen.items():
            listing = "zfs list -Hp -d 1 -t snapshot -s createtxg -o guid,name"
            top = "$S" if side == "client" else "$R"
            rows = getattr(self, side).sh(f"{listing} {top} || true").splitlines()
            there = dict(row.split("\t") for row in rows)
            scheduled = [guid for guid, name in (seen | there).items() if "@auto-" in name]
            manual = {guid for guid, name in seen.items() if "@manual-" in name}
            seen.update(there)
            # One job may add and prune while the listing is made.
            promised = manual | set(scheduled[-self.keeps[side] + 1 :])
            assert promised <= there.keys(), f"{side}, cycle {self.cycle}"

    def await_runs(self, count):
        """Until that many more runs have ended well."""
        for _ in range(count):
            self.client.sh(
                """
                good() { grep -sho '"succeeded": [1-9][0-9.]*' /var/lib/lpreserver/????????.json; }
                before=$(good || true)
                for try in 1 2 3; do ! await '[ "$(good)" != "$before" ]' || exit 0; done
                lpreserver status; false
                """
            )

    def usage_after_a_run(self):
        """The KiB and the open files of the daemon and of its job that replicates."""
        self.await_runs(1)
        rows = self.client.sh(
            f"""
            ssh=$(pgrep --oldest --exact --cgroup /system.slice/lpreserver.service ssh)
            for pid in {DAEMON} $(ps -o ppid= $ssh); do
                size=$(awk '/RssAnon/ {{ print $2 }}' /proc/$pid/status)
                echo $size $(ls /proc/$pid/fd 2>&- | wc -l) $pid
            done
            """
        )
        return [tuple(map(int, row.split())) for row in rows.splitlines()]


def assert_flat(series, slack):
    sizes, files, pids = zip(*series, strict=True)
    half = len(series) // 2
    print("KiB:", sizes, "open files:", files)
    assert len(set(pids)) == 1
    assert min(sizes[-half // 2 :]) < max(sizes[:half]) + slack
    # Workers come and go, and a sample may fall into a run.
    assert min(files[half:]) <= max(files[:half]) + 16


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("way", "cycles"),
    [("agent", 20), full("agent", 200), full("plain", 30), full("append-only", 30)],
)
def test_it_heals_by_itself(way, cycles):
    seed = int(os.environ.get("SOAK_SEED", "1"))
    with cabled() as machines:
        soak = Soak(machines, way, seed)
        client, server = soak.client, soak.server
        # Every fault comes at least once. Power cuts take long, so they come less often.
        weights = [1 if script is None else 5 for _, script, _ in FAULTS.values()]
        faults = [*FAULTS, *soak.random.choices([*FAULTS], weights, k=cycles // 3 - 6)]
        faults += [None] * (cycles - len(faults))
        soak.random.shuffle(faults)
        try:
            soak.await_runs(1)
            for fault in faults:
                print(soak.cycle, fault, flush=True)
                soak.turn(fault)
            for fault in list(soak.endings):
                soak.end(fault)
            client.sh("zfs snapshot -r $S@manual-last")
            soak.await_runs(3)
            client.sh(f"lpreserver cronsnap $S start 3s {KEPT_HERE}")
            samples = [soak.usage_after_a_run() for _ in range(cycles // 4)]
        finally:
            print(client.guest.attempt("journalctl -n 50 -u lpreserver").stdout)
        # Over a few runs the allocator is still settling.
        for series in zip(*samples, strict=True):
            assert_flat(series, 2048 if cycles > 100 else 16384)

        soak.check_retention()
        manual = {name for name in soak.seen["client"].values() if "@manual-" in name}
        assert len(manual) == sum("@manual-" in name for name in soak.seen["server"].values())
        assert client.sh("lpreserver check").startswith("OK")
        assert "Traceback" not in client.sh("journalctl -u lpreserver")
        # It is stopped between two runs, when nothing is in flight.
        client.sh(
            """
            lpreserver cronsnap $S stop; sleep 3
            is_idle() { [[ $(lpreserver status) != *Running* ]]; }
            await 'is_idle && sleep 2 && is_idle'; systemctl stop lpreserver
            ! pgrep --list-full --exact 'python3|ssh|zfs'
            """
        )
        server.sh("await target_is_idle")
        assert client.held() == []
        assert len(client.bookmarks()) == len(soak.names) + 1
        (verdict,) = client.json("lpreserver verify --deep --drill")
        assert (verdict["datasets"], verdict["warnings"]) == (len(soak.names) + 1, [])
