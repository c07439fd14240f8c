# Shell functions for the system tests and the demo. They run in the guest.

# fill DATASET SIZE [FILE]: writes random data
fill() { head -c "$2" /dev/urandom > "/$1/${3:-data-$RANDOM$RANDOM}"; }

# await CONDITION: polls for up to three minutes
await() {
    local deadline=$((SECONDS + 180))
    until eval "$1"; do
        ((SECONDS < deadline)) || { echo "never became true: $1" >&2; return 1; }
        sleep 0.3
    done
}

# has_arrived DATASET MIB: whether that much of it is safely on its pool
has_arrived() {
    zpool sync "${1%%/*}"
    (($(zfs get -Hpo value used "$1" 2> /dev/null || echo 0) > $2 << 20))
}

# Resets the SSH connections inside the guest; those from the host stay.
cut_link() { ss --kill dst 127.0.0.1 dport = 22 > /dev/null; }

target_is_idle() { ! pgrep --uid backupuser > /dev/null; }

# checksum SNAPSHOT: of the names and contents of its files
checksum() {
    local folder
    folder=$(mktemp -d)
    mount -t zfs "$1" "$folder"
    (cd "$folder" && find . -type f -print0 | sort -z | xargs -0r md5sum | md5sum | cut -c1-32)
    umount "$folder"
}

# logged TEXT: how often lpreserver has logged it
logged() { journalctl -t lpreserver --output=cat | grep --count -- "$1" || true; }

# plug DISK bind|unbind: connects or disconnects /dev/disk/by-id/virtio-DISK
plug() {
    local note=/run/plug-$1
    [ -e "$note" ] || basename "$(readlink -f "$(dirname "$(grep -lx "$1" /sys/block/*/serial)")/device")" > "$note"
    cat "$note" > "/sys/bus/virtio/drivers/virtio_blk/$2"
    udevadm settle
}

# spoil FILE TEXT: overwrites TEXT wherever it is in the device file of an exported pool
spoil() {
    grep --text --byte-offset --only-matching "$2" "$1" | cut -d: -f1 | while read -r offset; do
        printf ROTTEN | dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
    done
}
