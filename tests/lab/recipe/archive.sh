#!/bin/bash
# Adds what a ZFS root needs to the guest tree $1, and puts it on the disk $2/media as debian.tar.
set -euo pipefail

out=$2 root=$2/root
source "$(dirname "$0")/tree.sh"
open_tree "$1"
mkdir -p "$root/etc/default/grub.d"
cat > "$root/etc/default/grub.d/lab.cfg" <<'SETTINGS'
GRUB_CMDLINE_LINUX="console=ttyS0,115200 mitigations=off net.ifnames=0 oops=panic"
SETTINGS
# The default level costs a minute for each initrd under emulation.
echo COMPRESSLEVEL=1 > "$root/etc/initramfs-tools/conf.d/lab"
# Only the system tests need these, and every installation would have to unpack them.
apt_get purge --auto-remove apprise dma promtool python3-aiosmtpd
apt_get install console-setup efibootmgr grub-efi-amd64-bin grub-efi-amd64-signed grub-pc-bin \
    grub2-common libpam-systemd locales mokutil shim-signed sudo systemd-cryptsetup \
    systemd-timesyncd zfs-initramfs zfs-zed
apt_get install --download-only systemd-resolved

inside <<'GUEST'
dpkg --install /var/cache/apt/archives/systemd-resolved_*.deb < /dev/null
apt-get clean
sed -i '/pam_systemd/d' /etc/pam.d/common-session
rm -rf /var/lib/apt/lists/* /etc/systemd/network/lab.network /usr/share/doc/* /usr/share/man/*/*
systemctl mask console-setup.service keyboard-setup.service systemd-timesyncd.service
GUEST

mkdir "$out/files"
umount "$root/dev" "$root/proc"
pack_tree "$out/files/debian.tar"
mke2fs -q -t ext4 -d "$out/files" "$out/media" 4G
rm -r "$out/files"
chown --recursive --reference="$out" "$out/media"
