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
