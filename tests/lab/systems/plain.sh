install_system <<KEYS
disk0=${DISK}1
partition=all
commitDiskPart
disk0-part=ZFS 0 /
disk0-part=SWAP 512 none
commitDiskLabel
KEYS
