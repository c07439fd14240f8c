#!/bin/bash
# Turns the base tar file $1 into a guest in the folder $2: disk image, kernel, initrd, login key
# and the tree as root.tar. $3 is its Debian release.
# $2/python holds the Python programs and wheels that Debian does not ship.
set -euo pipefail

base=$1 out=$2 root=$2/root
source "$(dirname "$0")/tree.sh"
open_tree "$base"
touch "$root/etc/hosts"
[ "$3" = bookworm ] && promtool=prometheus || promtool=promtool
apt_get install cron dbus dosfstools fdisk fio git iproute2 lz4 lzop mbuffer nftables pv sanoid \
    strace tcsh time tzdata zstd \
    python3-click python3-installer python3-lz4 python3-prometheus-client python3-tomlkit \
    python3-tqdm python3-venv apprise dma python3-aiosmtpd $promtool

inside <<'GUEST'
apt-get clean
echo lab > /etc/hostname
printf '127.0.0.1 localhost lab backupsys\n' > /etc/hosts
: > /etc/resolv.conf
systemd-machine-id-setup
echo '/dev/vda / ext4 defaults,noatime 0 0' > /etc/fstab
echo zfs > /etc/modules-load.d/zfs.conf
printf '[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\n' > /etc/systemd/network/lab.network
systemctl enable systemd-networkd
# Background chores would disturb benchmarks, and fire all at once when a test moves the clock.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
    e2scrub_reap.service fstrim.timer logrotate.timer sanoid.timer systemd-networkd-wait-online.service \
    getty@tty1.service serial-getty@ttyS0.service ldconfig.service prometheus.service
rm -f /etc/cron.d/* /etc/cron.daily/* /etc/update-motd.d/*
# A systemd user manager for each login costs seconds under emulation.
sed -i '/pam_systemd/d' /etc/pam.d/common-session

useradd --create-home --shell /bin/bash backupuser
mkdir -p -m 700 /root/.ssh
ssh-keygen -q -t ed25519 -N '' -C lab -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
install -d -m 700 -o backupuser /home/backupuser/.ssh
install -m 600 -o backupuser /root/.ssh/authorized_keys /home/backupuser/.ssh/
echo "localhost,127.0.0.1,lab,backupsys $(cat /etc/ssh/ssh_host_ed25519_key.pub)" > /root/.ssh/known_hosts
GUEST

mv "$out/python" "$root/opt/python"
site=$(echo "$root"/usr/local/lib/python3*/dist-packages)
mv "$root"/opt/python/programs/{bzfs,colorama,zfs_autobackup}* "$site/"
printf '#!/usr/bin/python3\nfrom bzfs_main.bzfs import main\nmain()\n' > "$root/usr/local/bin/bzfs"
printf '#!/usr/bin/python3\nfrom zfs_autobackup.ZfsAutobackup import cli\ncli()\n' \
    > "$root/usr/local/bin/zfs-autobackup"
chmod +x "$root"/usr/local/bin/{bzfs,zfs-autobackup}
chroot "$root" python3 -m compileall -q "${site#"$root"}"

cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root"/boot/initrd.img-* "$out/initrd"
cp "$root/root/.ssh/id_ed25519" "$out/key"
umount "$root/dev" "$root/proc"
pack_tree "$out/root.tar"
mke2fs -q -t ext4 -d "$root" "$out/disk" 8G
chown --recursive --reference="$out" "$out/kernel" "$out/initrd" "$out/key" "$out/disk"
