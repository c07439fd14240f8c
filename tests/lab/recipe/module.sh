#!/bin/bash
# Gives the guest tree $1 another zfs module, by the real DKMS path. $4 says which, and $3 is the
# checkout. The folder $2 gets the disk image, the tree, and what DKMS built as built.tar.
set -euo pipefail

out=$2 root=$2/root
source "$(dirname "$0")/tree.sh"
open_tree "$1"

install_patch() {
    mkdir "$root/run/suite"
    cp -r "$1/zfscore" "$1/zfs-throttle/zfs_throttle" "$root/run/suite"
    cp -r "$1/zfs-throttle/patches" "$root/run/suite/zfs_throttle_patches"
    inside <<< 'PYTHONPATH=/run/suite python3 -m zfs_throttle install; rm -r /run/suite'
}

case $4 in
    patched) install_patch "$3" ;;
    debug)
        echo ZFS_DKMS_ENABLE_DEBUG=yes > "$root/etc/dkms/zfs.conf"
        install_patch "$3"
        ;;
    2.4)
        # This tree has the patch installed already, which must survive the update.
        sed -n 's/ trixie / trixie-backports /p' "$root/etc/apt/sources.list" \
            > "$root/etc/apt/sources.list.d/backports.list"
        apt_get install --target-release trixie-backports zfs-dkms zfsutils-linux
        ;;
esac

tar --create --file "$out/built.tar" --directory "$root" var/lib/dkms/zfs
umount "$root/dev" "$root/proc"
pack_tree "$out/root.tar"
mke2fs -q -t ext4 -d "$root" "$out/disk" 8G
chown --reference="$out" "$out/disk"
