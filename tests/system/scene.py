"""One test's corner of the guest: a source tree, a place for its replica, and shorthand."""

import json
import shlex
from pathlib import Path

import pytest
import tomlkit

from lpreserver.replication.state import FULL_RIGHTS, MINIMAL_RIGHTS

HELPERS = (Path(__file__).parent / "helpers.sh").read_text()
RIGHTS = {"minimal": ",".join(MINIMAL_RIGHTS), "full": ",".join(sorted(FULL_RIGHTS)), "none": ""}


class Scene:
    """Scripts see the source as $S, REMOTEDS as $B and the top replica as $R."""

    def __init__(self, guest, name):
        self.guest = guest
        self.source, self.box = f"tank/{name}", f"backup/{name}"
        self.replica = f"{self.box}/lab"
        self.sh(
            "rm -rf /etc/lpreserver /etc/cron.d/lpreserver /var/lib/lpreserver /run/lpreserver\n"
            "zfs create $S & zfs create $B; wait $!"
        )

    def _script(self, script):
        return f"{HELPERS}\nS={self.source} B={self.box} R={self.replica}\n{script}"

    def sh(self, script):
        return self.guest.run(self._script(script))

    def fails(self, script, status=1):
        """Returns what a script that must fail, without a traceback, wrote to stderr."""
        done = self.guest.attempt(self._script(script))
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    def json(self, command):
        return json.loads(self.sh(f"{command} --json"))

    def configure(self, **document):
        text = shlex.quote(tomlkit.dumps(document))
        self.sh(f"mkdir -p /etc/lpreserver; echo {text} > /etc/lpreserver/config.toml")

    def schedule(self, keep, frequency="daily@22", child=""):
        return {"dataset": self.source + child, "frequency": frequency, "keep": keep}

    def route(self, transport, rights="minimal", **fields):
        """Grants the rights, and returns the target's entry for `configure`."""
        entry = {"dataset": self.source, "remote": self.box, "name": "lab", "time": "manual"}
        if transport != "local":
            entry |= {"host": "backupsys", "user": "backupuser", "transport": transport}
            self.allow(rights)
        return entry | {"retries": 0} | fields

    def allow(self, rights):
        self.sh(f"zfs allow -u backupuser {RIGHTS[rights]} $B")

    def connect(self, transport, rights="minimal", **fields):
        self.configure(target=[self.route(transport, rights, **fields)])

    def replicate(self, options="", ok=True):
        """Runs the one target, checks the exit status, and returns the JSON report."""
        done = self.guest.attempt(self._script(f"lpreserver replicate run $S --json {options}"))
        assert done.returncode == (0 if ok else 1), done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        (report,) = json.loads(done.stdout)
        assert report["ok"] == ok
        return report

    def interrupt(self, how="cut_link", replica="$R", mib=2):
        """Starts a slow run, and does `how` once that many MiB have arrived. $run is its pid."""
        self.sh(
            f"""
            lpreserver replicate run $S --bwlimit 1M > /tmp/interrupted 2>&1 & run=$!
            await "has_arrived {replica} {mib}"
            {how}
            if wait $run; then cat /tmp/interrupted; false; fi
            await target_is_idle
            """
        )

    def snapshots(self, top):
        """The GUID of every snapshot, by its name relative to `top`, oldest first."""
        rows = self.sh(f'zfs list -Hpr -t snapshot -s createtxg -o name,guid "{top}"').splitlines()
        pairs = (row.split("\t") for row in rows)
        return {name.removeprefix(top): guid for name, guid in pairs}

    def labels(self, dataset):
        return [name[1:] for name in self.snapshots(dataset) if name.startswith("@")]

    def datasets(self, top):
        return [n.removeprefix(top) for n in self.sh(f'zfs list -Hro name "{top}"').splitlines()]

    def get(self, key, name):
        return self.sh(f'zfs get -Hpo value {key} "{name}"').removesuffix("\n")

    def held(self):
        rows = self.sh("zfs list -Hr -t snapshot -o name,userrefs $S").splitlines()
        return [row.split("\t")[0].removeprefix(self.source) for row in rows if row[-2:] != "\t0"]

    def bookmarks(self):
        return self.sh("zfs list -Hr -t bookmark -o name $S").splitlines()

    def assert_mirrored(self):
        expected = self.snapshots(self.source)
        assert expected
        assert self.snapshots(self.replica) == expected

    def assert_same_files(self, source_snapshot, replica_snapshot):
        sums = self.sh(f'checksum "{source_snapshot}"; checksum "{replica_snapshot}"').split()
        assert sums[0] == sums[1]


def first_of(names, quick, *others):
    """Parametrizes a test: `make test` runs the first case, `make test-full` all of them."""
    cases = [case if isinstance(case, tuple) else (case,) for case in others]
    slow = [pytest.param(*case, marks=pytest.mark.full) for case in cases]
    return pytest.mark.parametrize(names, [quick, *slow])


agent_first = first_of("transport", "agent", "plain")
plain_first = first_of("transport", "plain", "agent")


def sent(report):
    """The snapshots that a run sent, by the last part of their dataset's name."""
    return {entry["dataset"].rpartition("/")[2]: entry["snapshots"] for entry in report["sent"]}


def sent_bytes(report):
    return sum(entry["bytes"] for entry in report["sent"])


def said(problems):
    return "\n".join(" ".join(problem.values()) for problem in problems)
