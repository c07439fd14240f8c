install_system <<KEYS
disk0=${DISK}1
partition=all
commitDiskPart
disk0-part=ZFS.eli 0 /
encpass=open sesame 1
commitDiskLabel
KEYS
