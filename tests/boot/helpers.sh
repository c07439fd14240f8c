# Available to every script that a boot test runs.

# Destroys all that a test has added below tank/ROOT.
forget_environments() {
    for dataset in $(zfs list -H -d 1 -S createtxg -o name tank/ROOT); do
        [[ $dataset =~ ^tank/ROOT(/default)?$ ]] || zfs destroy -R "$dataset" || true
    done
    zfs list -H -d 1 -t all -o name tank/ROOT/default | sed 1d | xargs -rn1 zfs destroy -R
    update-grub
}

# Runs a command with the first ESP mounted at $esp.
on_esp() {
    local esp=/run/test-esp status=0
    mkdir -p $esp
    mount "/dev/disk/by-partuuid/$(zfs get -H -o value beadm:esps / | cut -d' ' -f1)" $esp
    (cd $esp && eval "$1") || status=$?
    umount $esp
    return $status
}

# Runs a command in the top folder of the boot environment $1.
edit() {
    beadm mount "$1" /run/test-root > /dev/null
    (cd /run/test-root && eval "$2")
    beadm umount "$1" > /dev/null
}

# Repacks the initrd in ./boot after running a command in its tree. A real build takes a minute.
edit_initrd() {
    local initrd tree
    initrd=$(echo "$PWD"/boot/initrd.img-*) tree=$(mktemp -d -p /dev/shm)
    unmkinitramfs "$initrd" "$tree"
    (cd "$tree" && eval "$1" && find . | cpio --quiet -o -H newc > "$initrd")
    rm -r "$tree"
}

# Gives the system in this folder a kernel and an initrd that no other has, and that still boot.
make_files_unique() {
    echo "$SRANDOM" | tee unique >> boot/vmlinuz-*
    cpio --quiet -o -H newc <<< unique | cat - boot/initrd.img-* > initrd.new
    mv initrd.new boot/initrd.img-*; rm unique
    rm -f var/lib/dpkg/info/linux-image-*.md5sums
}

kernel_arguments() {
    echo "GRUB_CMDLINE_LINUX=\"\$GRUB_CMDLINE_LINUX $*\"" > etc/default/grub.d/test.cfg
}

add_program() {
    printf '#!/bin/sh -e\n%s\n' "$2" | install -m 755 /dev/stdin "$1"
}

# Makes the package /srv/NAME_VERSION.deb from NAME, VERSION and a postinst script.
make_package() {
    local tree
    tree=$(mktemp -d)
    install -d -m 755 "$tree" "$tree/DEBIAN"
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: test\n' \
        "$1" "$2" > "$tree/DEBIAN/control"
    add_program "$tree/DEBIAN/postinst" "${3:-true}"
    dpkg-deb -Znone --build "$tree" "/srv/$1_$2.deb" > /dev/null
}

# Adds the service test.service, which runs a command at boot, to the system in this folder.
add_service() {
    printf '[Service]\nType=oneshot\nExecStart=sh -c "%s"\n' "$1" > etc/systemd/system/test.service
    ln -s ../test.service etc/systemd/system/multi-user.target.wants/
}
