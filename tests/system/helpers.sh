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
