# Its medium holds the system that pc-sysinstall builds from Debian's mirror.
install_system <<KEYS
disk0=${DISK}1
partition=all
commitDiskPart
disk0-part=ZFS 0 / (${DISK}2)
commitDiskLabel
KEYS
