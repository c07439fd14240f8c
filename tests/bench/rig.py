"""Two scratch pools and an sshd, set apart from the rest of the machine."""

import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentTypeError
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

from zfscore import lzc

RIGHTS = "create,receive,mount,userprop,destroy,send,hold"
_BZFS_SOCKETS = os.path.expanduser("~/.ssh/bzfs")
_PRIVATE = (
    *("/etc/lpreserver", "/etc/cron.d", "/var/lib/lpreserver"),
    *("/run/lpreserver", "/run/lifeboat", _BZFS_SOCKETS),
)
_INSIDE = "LIFEBOAT_BENCH_IS_APART"
_MAX_DEPTH = 4
_ROOM_GIB = 80


def sh(script):
    done = subprocess.run(
        ["bash", "-eo", "pipefail"], input=script, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{script[:2000]}\n{done.stdout}{done.stderr}")
    return done.stdout


def write_random(path, size, chance):
    """A block that repeats after 8 MiB is as good as new to ZFS and to a stream's compressor."""
    block = chance.randbytes(min(size, 8 << 20))
    with open(path, "wb") as file:
        for _ in range(size // len(block)):
            file.write(block)


def write_text(path, size, chance):
    words = [chance.randbytes(chance.randint(2, 6)).hex() for _ in range(300)]
    lines = [" ".join(chance.choices(words, k=6)) for _ in range(2000)]
    block = "\n".join(chance.choices(lines, k=200_000)).encode()[: 8 << 20]
    with open(path, "wb") as file:
        for _ in range(size // len(block)):
            file.write(block)


class Rig:
    def __init__(self, folder, disks, account):
        self.folder, self.account = folder, account
        self._disks = disks
        self.source, self.target = (f"{folder.name}-{side}" for side in ("from", "to"))
        self.top = f"{self.source}/data"
        self.datasets = []

    def destroy_pools(self, *pools):
        for pool in filter(lzc.exists, pools or (self.source, self.target)):
            # A receive that was cut off may take a moment to end.
            sh(f"for _ in {{1..60}}; do zpool destroy {pool} && exit; sleep 1; done; false")

    def remove(self):
        """If a pool cannot be destroyed, its file stays."""
        self.hang_up()
        self.destroy_pools()
        shutil.rmtree(self.folder)
        for account in ("root", self.account):
            for file in Path(pwd.getpwnam(account).pw_dir).glob(f".lp-props-{self.target}*"):
                file.unlink()

    def hang_up(self):
        """Ends the connections that the peers keep open."""
        for path in [self.folder / "socket", *Path(_BZFS_SOCKETS).rglob("*")]:
            if path.is_socket():
                sh(f"ssh -S {shlex.quote(str(path))} -O exit localhost || true")

    def new_source(self, count, chance, compression="lz4"):
        """A tree of `count` datasets, whose names and shape are random."""
        self.destroy_pools()
        options = f"-R {self.folder} -O compression={compression}"
        sh(f"zpool create -f {options} {self.source} {self._disks[0]}")
        self.datasets, parents = [self.top], [self.top]
        for _ in range(count - 1):
            name = f"{chance.choice(parents)}/{chance.randbytes(chance.randint(3, 8)).hex()}"
            self.datasets.append(name)
            if name.count("/") < _MAX_DEPTH and chance.random() < 0.2:
                parents.append(name)
        self.datasets.sort(key=_depth)
        with ThreadPoolExecutor(16) as threads:
            for _, level in groupby(self.datasets, _depth):
                list(threads.map(sh, [f"zfs create {name}" for name in level]))

    def new_target(self):
        """Also takes the source back to having no snapshots, bookmarks or settings."""
        self.hang_up()
        self.destroy_pools(self.target)
        versions = sh(f"zfs list -Hr -t snapshot,bookmark -o name {self.source}").split()
        if refused := lzc.destroy_snapshots(name for name in versions if "@" in name):
            raise SystemExit(f"Snapshots are still held: {refused}")
        lzc.destroy_bookmarks(name for name in versions if "#" in name)
        sh(
            f"""
            rm -rf /etc/lpreserver/* /var/lib/lpreserver/* {self.folder}/bzfs-logs
            zpool create -f -R {self.folder} -m none {self.target} {self._disks[1]}
            zfs allow -u {self.account} {RIGHTS} {self.target}
            """
        )

    def snapshot(self, label, size_of, chance, write=write_random):
        """Replaces one file in each dataset first."""
        for name in self.datasets:
            write(self.folder / name / "file", size_of(), chance)
        if refused := lzc.snapshot([f"{name}@{label}" for name in self.datasets], {}):
            raise SystemExit(f"No snapshot: {refused}")

    def guids(self, dataset):
        listing = f"zfs list -Hr -t snapshot -o guid {dataset}"
        return set(sh(listing).split()) if lzc.exists(dataset) else set()

    @contextmanager
    def delayed(self, milliseconds):
        """The round trip gets that long."""
        sh(f"tc qdisc add dev lo root netem delay {milliseconds / 2}ms limit 100000")
        try:
            yield
        finally:
            sh("tc qdisc del dev lo root")


def _depth(name):
    return name.count("/")


def _folder(typed):
    path = str(Path(typed).resolve())
    if shlex.quote(path) != path or not os.path.isdir(path):
        raise ArgumentTypeError("it must be a folder whose path needs no quotes")
    # A pool whose file cannot grow is suspended, and then cannot be destroyed.
    if shutil.disk_usage(path).free < _ROOM_GIB << 30:
        raise ArgumentTypeError(f"it needs {_ROOM_GIB} GiB of free space")
    if sh(f"stat -f -c %T {path}").strip() == "zfs":
        raise ArgumentTypeError("it must not be on ZFS: a pool inside another can deadlock")
    return path


def add_options(parser):
    parser.add_argument(
        "--here", type=_folder, metavar="FOLDER", help="keep the pools in files there"
    )
    parser.add_argument("--account", default="backupuser", help="root must get in at localhost")


@contextmanager
def set_up(options):
    """Starts the program anew with mounts and a network of its own, so that the machine's settings
    stay untouched, and its connections are neither delayed nor counted.
    """
    if not os.environ.get(_INSIDE):
        apart = ["unshare", "--net", "--mount", "--propagation=slave", sys.executable, *sys.argv]
        os.execvpe(apart[0], apart, os.environ | {_INSIDE: "yes"})
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as undoing:
        for path in map(Path, _PRIVATE):
            if not path.exists():
                path.mkdir()
                undoing.callback(sh, f"umount -l {path}; rmdir {path}")
            sh(f"mount -t tmpfs -o mode=700 none {path}")
        folder = Path(tempfile.mkdtemp(prefix="bench-", dir=options.here)).resolve()
        disks = [f"/dev/disk/by-id/virtio-scratch{number}" for number in (1, 2)]
        if options.here:
            disks = [folder / "first", folder / "second"]
            sh(f"truncate -s {_ROOM_GIB // 2}G {disks[0]} {disks[1]}")
        rig = Rig(folder, disks, options.account)
        undoing.callback(rig.remove)

        sh("ip link set lo up")
        sshd = subprocess.Popen([shutil.which("sshd"), "-D", "-p22", "-oPidFile=none"])
        undoing.callback(sshd.terminate)
        login = f"ssh -n -oBatchMode=yes {rig.account}@localhost true"
        sh(f"for _ in 1 2 3 4 5; do {login} && exit; sleep 1; done; false")
        yield rig
