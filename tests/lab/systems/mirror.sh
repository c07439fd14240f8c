install_system <<KEYS
disk0=${DISK}1
partition=all
commitDiskPart
disk0-part=SWAP 256 none
disk0-part=ZFS 0 / (mirror: ${DISK}2)
commitDiskLabel
KEYS
