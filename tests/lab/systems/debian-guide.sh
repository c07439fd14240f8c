# The layout of the OpenZFS guide for Debian: a boot pool that GRUB reads, and a mirror whose
# second ESP is a copy made with dd.
# Otherwise services with their own mounts would keep the pool busy.
mount --make-rprivate /
for disk in ${DISK}1 ${DISK}2; do
    sfdisk --quiet "$disk" <<< $'label: gpt\nsize=1MiB type="BIOS boot"\nsize=512MiB type=U\nsize=1GiB\nsize=+'
done
udevadm settle
mkfs.vfat -F 32 -s 1 -n EFI ${DISK}1-part2
zpool create -R /mnt -o ashift=12 -o compatibility=grub2 -O canmount=off -O mountpoint=/boot \
    bpool mirror ${DISK}{1,2}-part3
zpool create -R /mnt -o ashift=12 -O acltype=posix -O compression=lz4 -O canmount=off -O mountpoint=/ \
    rpool mirror ${DISK}{1,2}-part4
zfs create -o canmount=off -o mountpoint=none rpool/ROOT
zfs create -o canmount=off -o mountpoint=none bpool/BOOT
zfs create -o canmount=noauto -o mountpoint=/ rpool/ROOT/debian
zfs mount rpool/ROOT/debian
zfs create -o mountpoint=/boot bpool/BOOT/debian
zfs create rpool/home
zfs create -o canmount=off rpool/usr
zfs create rpool/usr/local
zfs create -o canmount=off rpool/var
zfs create rpool/var/log
unpack_by_hand

cat > /mnt/etc/systemd/system/zfs-import-bpool.service <<'UNIT'
[Unit]
DefaultDependencies=no
Before=zfs-import-scan.service zfs-import-cache.service
After=systemd-udev-settle.service
Wants=systemd-udev-settle.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/sbin/zpool import -N -o cachefile=none bpool
[Install]
WantedBy=zfs-import.target
UNIT
echo 'GRUB_CMDLINE_LINUX="root=ZFS=rpool/ROOT/debian"' > /mnt/etc/default/grub
echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX root=ZFS=rpool/ROOT/debian"' > /mnt/etc/default/grub.d/zfs.cfg
mkdir /mnt/etc/zfs/zfs-list.cache
touch /mnt/etc/zfs/zfs-list.cache/{b,r}pool
chroot /mnt bash -e <<INSIDE
systemctl enable zfs-import-bpool.service
update-initramfs -u
grub-install --target=x86_64-efi --uefi-secure-boot --no-nvram --bootloader-id=debian
grub-install --target=i386-pc ${DISK}1
grub-install --target=i386-pc ${DISK}2
update-grub
INSIDE
umount /mnt/boot/efi
dd if=${DISK}1-part2 of=${DISK}2-part2 bs=4M conv=sparse
umount --recursive /mnt
zpool export -a
