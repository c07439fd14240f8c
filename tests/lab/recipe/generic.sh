#!/bin/bash
# Lets the installer $3 build Debian from its package mirror, with the usual kernel and a real DKMS
# build. The disk $2/media gets the result as debian.tar, and that kernel to install elsewhere.
# $1 is the guest's tree, for its login key.
set -euo pipefail

out=$2 root=$2/root
source "$(dirname "$0")/tree.sh"
mkdir "$root" "$out/files"
trap 'rm -rf --one-file-system "$root"' EXIT
cat > "$out/install.cfg" <<KEYS
installMode=extract
installLocation=$root
installPackages=openssh-server
rootPass=lab
runPrePkgCommand=echo COMPRESSLEVEL=1 > /etc/initramfs-tools/conf.d/lab
runCommand=mkdir -p /etc/default/grub.d; echo 'GRUB_CMDLINE_LINUX="console=ttyS0,115200 mitigations=off"' > /etc/default/grub.d/lab.cfg
runExtCommand=tar --extract --file '$1' --directory "\$FSMNT" ./root/.ssh
runCommand=cd /srv && apt-get update && apt-get download linux-image-\$(ls /lib/modules)
KEYS
"$3" -c "$out/install.cfg"

mv "$root"/srv/linux-image-*.deb "$out/files/kernel.deb"
(cd "$root" && tar --create --file "$out/files/modules.tar" usr/lib/modules/*/updates)
pack_tree "$out/files/debian.tar"
mke2fs -q -t ext4 -d "$out/files" "$out/media" 6G
rm -r "$out/files"
chown --reference="$out" "$out/media"
