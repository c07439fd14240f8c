"""Losing a machine: its backup disk, and a rescue guest that restores from it onto blank disks."""

import json
import subprocess
from contextlib import contextmanager

from lpreserver.replication.state import MINIMAL_RIGHTS
from tests.boot.desk import Desk
from tests.lab.guest import Guest
from tests.lab.image import cached, code_in
from tests.lab.installed import installed
from tests.lab.machine import drive

DISK = "/dev/disk/by-id/virtio-system"
PASSPHRASES = ("open sesame 1", "changed since then")
# survey POOL SNAPSHOT prints what must be the same after a restore.
SURVEY = r"""
survey() {
    zfs list -Hpr -t snapshot -o name,guid $1
    zfs list -Hr -o name,origin,encroot,type,volsize $1
    zfs get -Hpr -t filesystem,volume -s local -o name,property,value all $1 |
        grep -vP '\tbeadm:(esps|inventory|booted|left-behind)\t' | sort
    zfs get -Hr -t snapshot -s local -o name beadm:origin $1
    mkdir -p /run/survey
    zfs list -Hpr -t filesystem -o name,refer $1 | awk '$2 > 200000 || /home/ { print $1 }' |
    while read -r dataset; do
        mount -t zfs $dataset@$2 /run/survey
        (cd /run/survey; find . -type f -print0 | sort -z | xargs -0r cksum | cksum)
        umount /run/survey
    done
}
"""
# The machine is its own backup server, with the backup on a disk that outlives it.
_FIRST_BACKUP = rf"""
zpool create -m none backup /dev/disk/by-id/virtio-backup; zfs create backup/machines
zfs allow -u backupuser {",".join(MINIMAL_RIGHTS)} backup/machines
base=$(dirname "$(dirname "$(findmnt -no source /)")")
zfs create -o 'note:text=tab'$'\t''and  "spaces" é ' -o recordsize=1M -o quota=2G $base/home/user
zfs create -s -V 16M $base/disk; udevadm settle; echo sector > /dev/zvol/$base/disk
echo early > /home/user/file
systemctl disable --now cron; lpreserver cronsnap tank start daily@22 10
lpreserver replicate add backupsys backupuser 22 tank backup/machines manual --name old
lpreserver replicate keyexchange backupsys backupuser 22
lpreserver snapshot create tank early; lpreserver replicate run tank
"""
_SECOND_BACKUP = """
beadm create second; edit second 'echo second > etc/which'; beadm activate second
echo late > /home/user/file; head -c 3M /dev/urandom > /home/user/noise
lpreserver snapshot create tank late; lpreserver replicate run tank
"""


def blank(file, size=24 << 30):
    with file.open("wb") as sparse:
        sparse.truncate(size)


def copy(source, folder):
    subprocess.run(["cp", "--sparse=always", source, folder], check=True)
    return folder / source.name


def unlock(desk, passphrase=PASSPHRASES[0]):
    desk.expect("Enter passphrase for")
    desk.type(f"{passphrase}\n")


def backup_of(name, tell=lambda text: None):
    """The folder with the disk `backup`, the `survey` and the `sheet`. The machine is gone."""
    system = installed(name)

    def build(out, _):
        blank(out / "backup")
        with Desk(system) as desk:
            desk.options = drive("backup", out / "backup", "raw")
            desk.power_on()
            if name == "vault":
                unlock(desk)
            desk.await_system()
            desk.install_checkout()
            tell(desk.sh(_FIRST_BACKUP))
            if name == "vault":
                desk.sh(f"echo {PASSPHRASES[1]} | zfs change-key tank/encrypted")
            tell(desk.sh(_SECOND_BACKUP))
            (out / "survey").write_text(desk.sh(f"{SURVEY} survey tank late"))
            (out / "sheet").write_text(desk.sh("lpreserver recovery-sheet"))
            (out / "identity").write_text(
                desk.sh("cat /etc/machine-id /etc/ssh/*ed25519*.pub; hostid")
            )
            desk.sh("zpool export backup")

    recipe = f"{system.name} {code_in('lpreserver')} {SURVEY} {_FIRST_BACKUP} {_SECOND_BACKUP}"
    return cached(f"backup-{name}", recipe, build)


class Rescue(Guest):
    def configure(self, part, *keys):
        """The first of two keys wins."""
        lines = [
            *keys,
            *(
                "installMode=zfsrestore",
                "sshHost=backupsys",
                "sshUser=backupuser",
                "zpoolName=tank",
            ),
            *("zfsRemoteDataset=/machines/old", "zfsProps=.lp-props-machines-old"),
            *(f"disk0={DISK}1", "partition=all", "commitDiskPart", f"disk0-part={part}"),
            *("disk0-part=SWAP 128 none", "commitDiskLabel"),
        ]
        self.run("cat > /root/restore.cfg <<'KEYS'\n" + "\n".join(lines) + "\nKEYS")

    def restore(self):
        return self.run("pc-sysinstall -c /root/restore.cfg 2>&1", timeout=2400)


@contextmanager
def rescue(backup, folder, disks):
    """The blank disks are `system1`... in `folder`, beside a copy of the backup disk."""
    options = drive("backup", copy(backup / "backup", folder), "raw")
    for number in range(1, disks + 1):
        blank(folder / f"system{number}")
        options += drive(f"system{number}", folder / f"system{number}", "raw")
    with Rescue("-smp", "1", *options) as guest:
        guest.run("zpool import -N backup")
        yield guest
        guest.run("zpool export backup; sync")


@contextmanager
def reborn(folder, firmware, passphrase=None):
    """Boots the restored disks, with the backup within reach again."""
    with Desk(folder, firmware) as desk:
        desk.options = drive("backup", folder / "backup", "raw")
        desk.power_on()
        if passphrase:
            unlock(desk, passphrase)
        desk.await_system()
        desk.sh("zpool import -N backup")
        yield desk


def replicate_again(desk, pool):
    done = desk.attempt(
        f"lpreserver snapshot create {pool} again >&2; lpreserver replicate run {pool} --json"
    )
    return json.loads(done.stdout)[0]
