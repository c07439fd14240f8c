#!/bin/bash
# The Debian release $2 with a kernel and the OpenZFS module, as the tar file $1.
# DKMS compiles here, in a chroot on the host: under emulation it would take over an hour.
set -euo pipefail

mmdebstrap --mode=root --variant=important --components=main,contrib \
    --include=linux-image-cloud-amd64,linux-headers-cloud-amd64,openssh-server,ca-certificates \
    --customize-hook='chroot "$1" apt-get install --yes zfs-dkms zfsutils-linux' \
    --customize-hook='ls "$1"/lib/modules/*/updates/dkms/zfs.ko*' \
    --format=tar "$2" "$1"
