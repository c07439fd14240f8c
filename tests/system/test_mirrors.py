"""`lpreserver zpool` on data pools. tests/boot has the disks that boot."""

import pytest

# disk NAME SIZE [OPTION...] makes a loop device, and puts its path in $NAME.
DISKS = """
disk() {
    truncate -s $2 /var/tmp/$1.disk
    printf -v $1 %s "$(losetup -fP --show ${@:3} /var/tmp/$1.disk)"
}
trap 'zpool destroy data; losetup -D; rm /var/tmp/*.disk' EXIT
refused() { ! lpreserver zpool "$@" 2>&1 < /dev/null || { echo "accepted: $*" >&2; false; }; }
states() { lpreserver zpool list data | awk 'NR > 1 { printf "%s:%s ", $1, $3 } END { print "" }'; }
"""


def test_a_mirror_from_attach_to_detach(scene):
    printed = scene.sh(
        f"""{DISKS}
        disk a 300M; disk b 300M; disk small 200M; disk wide 300M --sector-size 4096
        zpool create -o ashift=9 data $a; fill data 8M file; mkfs.vfat -n PHOTOS $b > /dev/null
        udevadm settle
        refused attach data $small --yes; refused attach data $wide --yes
        refused attach data /dev/vda --yes; refused attach data $b; blkid -o value -s LABEL $b
        lpreserver zpool attach data $b --yes; states
        lpreserver zpool offline data $b; states; refused detach data $a
        fill data 1M more; lpreserver zpool online data $b; lpreserver zpool detach data $a; states
        zpool scrub -w data; zpool status -x data
        """
    )
    for expected in (
        "is too small",
        "has sectors of 4096 bytes",
        "/dev/vda is mounted at /",
        "which holds vfat PHOTOS",
        "Add --yes.\nPHOTOS\n",
        "to zpool data. Resilver will begin automatically.",
        "mirror-0:ONLINE mirror-0:ONLINE \n",
        "mirror-0:ONLINE mirror-0:OFFLINE \n",
        "has the only whole copy",
        "data:ONLINE \npool 'data' is healthy",
    ):
        assert expected in printed


@pytest.mark.full
def test_raidz_stripes_and_spares(scene):
    printed = scene.sh(
        f"""{DISKS}
        for name in a b c d e; do disk $name 300M; done
        for disk in $a $b; do echo , | sfdisk -qX gpt $disk; done; udevadm settle
        zpool create data ${{a}}p1 ${{b}}p1; refused attach data $c --yes
        lpreserver zpool attach data $c --to $b --yes; states; zpool destroy data
        wipefs -aq $a $b $c; udevadm settle

        zpool create -f data raidz $a $b $c spare $e; fill data 8M file
        refused attach data $d --yes; refused detach data $a
        zpool offline -f data $b; lpreserver zpool replace data $d --yes; states
        lpreserver zpool replace data $a $e; states
        zpool scrub -w data; zpool status -x data
        """
    )
    whole = "raidz1-0:ONLINE " * 3
    for expected in (
        "Say which with --to",
        "data:ONLINE mirror-1:ONLINE mirror-1:ONLINE \n",
        "ZFS would widen it",
        "is not part of a mirror",
        f"{whole}spare:ONLINE \n",
        f"{whole}\npool 'data' is healthy",
    ):
        assert expected in printed
