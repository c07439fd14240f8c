# For the recipes that change a root tree. They run in a mount namespace of their own.

# Unpacks the tar file $1 into the new folder $root, which is removed when the recipe ends.
open_tree() {
    mkdir "$root"
    trap 'umount --recursive --quiet "$root/dev" "$root/proc" || true; rm -rf --one-file-system "$root"' EXIT
    tar --extract --numeric-owner --xattrs --file "$1" --directory "$root"
    mount --types proc proc "$root/proc"
    mount --bind "$root/dev" "$root/dev"
}

# Runs the bash script on standard input inside the tree.
inside() {
    env -u TMPDIR DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 chroot "$root" bash -euo pipefail
}

# Runs apt-get inside the tree, with this machine's name servers and without starting a service.
apt_get() {
    mount --bind /etc/resolv.conf "$root/etc/resolv.conf"
    mount --bind /etc/hosts "$root/etc/hosts"
    printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    inside <<< "apt-get update; apt-get --yes --no-install-recommends $* < /dev/null"
    rm "$root/usr/sbin/policy-rc.d"
    umount --quiet "$root/etc/resolv.conf" "$root/etc/hosts" || true
}

# Packs the tree as the tar file $1.
pack_tree() {
    tar --create --numeric-owner --xattrs --one-file-system --file "$1" --directory "$root" .
}
