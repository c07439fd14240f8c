# Comes before each of the scripts here. They run in a guest, and write a system to $DISK1...
DISK=/dev/disk/by-id/virtio-system
mount -o ro /dev/disk/by-id/virtio-media /media

# Installs with the disk blocks and other keys on standard input.
install_system() {
    cat - > /run/install.cfg
    cat >> /run/install.cfg <<'KEYS'
installMode=fresh
installMedium=local
packageType=tar
localPath=/media
installFile=debian.tar
zpoolName=tank
hostname=lab
netSaveDev=AUTO-DHCP
rootPass=lab
runCommand=echo "localhost,127.0.0.1,lab,backupsys $(cat /etc/ssh/ssh_host_ed25519_key.pub)" > /root/.ssh/known_hosts
KEYS
    pc-sysinstall -c /run/install.cfg
}

# Puts Debian and the suite on the datasets at /mnt, as a guide's reader would.
unpack_by_hand() {
    tar --extract --numeric-owner --file /media/debian.tar --directory /mnt
    local esp
    esp=$(lsblk -lno PATH,FSTYPE ${DISK}1 | awk '$2 == "vfat" { print $1 }')
    echo "UUID=$(blkid -o value -s UUID "$esp") /boot/efi vfat defaults 0 0" > /mnt/etc/fstab
    mount --mkdir "$esp" /mnt/boot/efi
    for folder in dev proc sys; do mount --rbind --make-rslave /$folder /mnt/$folder; done
    printf '[Match]\nName=eth0\n[Network]\nDHCP=ipv4\n' > /mnt/etc/systemd/network/lab.network
    mkdir /mnt/usr/local/lib/lifeboat
    python3 -m zipfile --extract /opt/*.whl /mnt/usr/local/lib/lifeboat
    echo /usr/local/lib/lifeboat > /mnt/usr/lib/python3/dist-packages/lifeboat.pth
    cp /usr/local/bin/beadm /mnt/usr/local/bin/
}
