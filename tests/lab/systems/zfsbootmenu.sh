# The layout of ZFSBootMenu's guide: one encrypted pool, whose key is in the initrd.
# Debian does not package ZFSBootMenu. In its place stand a kernel and an initrd that ask for the
# passphrase and boot the pool's bootfs.
# Otherwise services with their own mounts would keep the pool busy.
mount --make-rprivate /
sfdisk --quiet ${DISK}1 <<< $'label: gpt\nsize=512MiB type=U\nsize=+'
udevadm settle
mkfs.vfat -F 32 ${DISK}1-part1
zpool create -R /mnt -m none -o ashift=12 -O acltype=posix -O compression=lz4 \
    -O encryption=on -O keyformat=passphrase zroot ${DISK}1-part2 <<< 'open sesame 1'
zfs create -o mountpoint=none -o org.zfsbootmenu:commandline='quiet loglevel=4' zroot/ROOT
zfs create -o canmount=noauto -o mountpoint=/ zroot/ROOT/debian
zfs mount zroot/ROOT/debian
zfs create -o mountpoint=/home zroot/home
zpool set bootfs=zroot/ROOT/debian zroot
unpack_by_hand

chroot /mnt update-initramfs -u
mkdir -p /mnt/boot/efi/EFI/ZBM
cp /mnt/boot/vmlinuz-* /mnt/boot/efi/EFI/ZBM/VMLINUZ.EFI
cp /mnt/boot/initrd.img-* /mnt/boot/efi/EFI/ZBM/initrd
echo 'open sesame 1' > /mnt/etc/zfs/zroot.key
chroot /mnt update-initramfs -u
umount --recursive /mnt
zpool export -a
