"""What keeps an environment that cannot boot from becoming the default, and the ESP in repair."""

import pytest

_OLD_MODULE = """
module=$(find . -name zfs.ko.xz); xz -d $module
sed -i "s/version=2\\.[3-9]\\./version=2.1./" ${module%.xz}
"""
FAULTS = {
    "b5-no-module": ("edit_initrd 'find . -name \"zfs.ko*\" -delete'", "has no zfs module"),
    # The pool's features are real; only the module's own version is edited.
    "b11-old-zfs": (f"edit_initrd '{_OLD_MODULE}'", "OpenZFS 2.1, which lacks features"),
    "cut-initrd": ("truncate -s -1M boot/initrd.img-*", "has a damaged initrd"),
    "damaged-kernel": (
        "printf overwritten | dd of=$(echo boot/vmlinuz-*) seek=9000 conv=notrunc",
        "is damaged",
    ),
    "bad-settings": (
        "echo 'A=\"' > etc/default/grub.d/test.cfg",
        "/etc/default/grub cannot be read",
    ),
}


def break_environment(desk, name, change):
    desk.sh(f"beadm create {name}; beadm mount {name} /run/test-root")
    desk.sh(f"cd /run/test-root; {change}; cd /; beadm umount {name}")


@pytest.mark.parametrize("fault", FAULTS)
def test_an_environment_that_cannot_boot_is_flagged_and_refused(desk, fault):
    change, reason = FAULTS[fault]
    break_environment(desk, "bad", change)
    assert reason in desk.refused("beadm activate bad")
    assert reason in desk.sh("beadm list")
    assert desk.offered() == ["default"]
    assert desk.active() == {"default": "NR"}


def test_b13_a_key_in_an_initrd_never_reaches_an_esp(desk):
    desk.sh(
        """
        echo top-secret-passphrase > /run/pool.secret
        zfs create -o encryption=on -o keyformat=passphrase -o pbkdf2iters=100000 \\
            -o keylocation=file:///run/pool.secret tank/vault
        """
    )
    break_environment(desk, "leaky", "edit_initrd 'mkdir -p run; cp /run/pool.secret run'")
    assert "the key /run/pool.secret in its initrd" in desk.refused("beadm activate leaky")
    desk.sh("on_esp '! grep -rq top-secret-passphrase .'; zfs destroy tank/vault")


def test_a_broken_rebuild_of_the_default_leaves_the_menu_that_boots(desk):
    before = desk.menu()
    desk.sh("cd /; cp -a boot/initrd.img-* /srv; truncate -s -1M boot/initrd.img-*")
    assert "has a damaged initrd" in desk.refused("/etc/initramfs/post-update.d/beadm")
    desk.sh("DPKG_MAINTSCRIPT_PACKAGE=zfs-dkms /etc/initramfs/post-update.d/beadm")
    assert "The boot menu was left as it was" in desk.refused("beadm create undone")
    assert desk.menu() == before
    assert desk.sh("zfs list -H -r -t all -o name tank/ROOT").split() == [
        "tank/ROOT",
        "tank/ROOT/default",
    ]
    desk.sh("mv /srv/initrd.img-* /boot; update-grub")
    assert desk.menu() == before


@pytest.mark.full
def test_b2_a_full_esp_keeps_what_matters_and_names_the_rest(desk):
    desk.sh(
        """
        pair=$(cat /boot/vmlinuz-* /boot/initrd.img-* | wc -c)
        # For one more pair beside the default's.
        room=$((pair * 5 / 4 + 2 ** 25))
        on_esp 'truncate -s $(($(df -B1 --output=avail . | sed 1d) - room)) filler'
        for name in first second; do beadm create $name; edit $name make_files_unique; done
        """
    )
    assert desk.offered() == ["default", "second"]
    assert "first: not in the menu of an ESP that is full" in desk.sh("beadm list")
    assert "its menu leaves out: second" in desk.sh("beadm activate first 2>&1")
    assert desk.offered() == ["first", "default"]
    # There is no room for a third pair, so the running one gives way while the default's changes.
    desk.sh("edit first make_files_unique")
    assert desk.offered() == ["first", "default"]
    assert desk.esp_name("first", "initrd") in desk.menu()
    desk.sh("on_esp 'truncate -s +$(($(df -B1 --output=avail . | sed 1d) - 2 ** 20)) filler'")
    assert "short of room" in desk.refused("beadm activate -t second")
    assert desk.active() == {"default": "N", "first": "R"}
    desk.sh("on_esp 'rm filler'")


def test_doctor_finds_and_repairs(desk):
    assert desk.sh("beadm doctor") == "Checked 1 boot environment and 1 ESP: no problems\n"
    desk.sh(
        f"""
        beadm create other; zfs set -u canmount=on tank/ROOT/other
        zfs snapshot -o beadm:origin=yes tank/ROOT/default@leftover
        rm /etc/kernel/postinst.d/zz-beadm
        on_esp 'printf overwritten | dd of={desk.esp_name("default", "initrd")} seek=99 conv=notrunc
            rm EFI/lifeboat/grubx64.efi; : > lifeboat/grubenv'
        dd if=/dev/zero of=/dev/disk/by-id/virtio-system1-part1 count=8
        """
    )
    found = desk.attempt("beadm doctor")
    assert found.returncode == 1
    for words in (
        "mounted over",
        "@leftover",
        "zz-beadm",
        "initrd is missing or damaged",
        "grubenv",
        "UEFI loader",
        "BIOS loader",
    ):
        assert words in found.stdout
    assert desk.sh("beadm doctor --fix").endswith("no problems\n")


def test_the_menu_honours_settings_and_other_systems(desk):
    desk.sh(
        r"""
        beadm create tuned
        edit tuned 'cat > etc/default/grub.d/test.cfg' <<'SETTINGS'
GRUB_CMDLINE_LINUX_DEFAULT='acpi_osi="Windows 2020" root=ZFS=elsewhere $(reboot);x'
SETTINGS
        on_esp 'mkdir -p EFI/Microsoft/Boot; echo MZ > EFI/Microsoft/Boot/bootmgfw.efi'
        echo 'menuentry Mine { true; }' >> /etc/grub.d/40_custom
        update-grub
        on_esp 'grub-script-check lifeboat/grub.cfg; grub-script-check lifeboat/others.cfg'
        """
    )
    lines = [line for line in desk.menu().splitlines() if "acpi_osi" in line]
    assert len(lines) == 1
    assert "/ROOT/tuned" in lines[0]
    assert lines[0].endswith("'acpi_osi=Windows 2020' '$(reboot);x'")
    others = desk.sh("on_esp 'cat lifeboat/others.cfg; rm -r EFI/Microsoft'")
    assert "menuentry 'Windows'" in others
    assert "menuentry Mine" in others
    assert "beadm doctor --fix" in desk.refused("grub-install /dev/vda")


def test_the_loader_only_moves_forward(desk):
    def update_grub_package(version, mark):
        desk.sh(
            f"""
            printf {mark} >> /usr/lib/grub/x86_64-efi/hashsum.mod
            sed -i '/^Package: grub-efi-amd64-bin$/,/^$/s/^Version: .*/Version: {version}/' \\
                /var/lib/dpkg/status
            make_package trigger 1; dpkg -i /srv/trigger_1.deb
            """
        )
        ends = "for f in EFI/{lifeboat,BOOT,lifeboat-previous}/hashsum.mod; do tail -c 1 $f; done"
        return desk.sh(f"on_esp '{ends}'")

    desk.sh("cp /var/lib/dpkg/status /srv/status")
    update_grub_package("8.1", "a")
    assert update_grub_package("8.2", "b") == "bba"
    assert update_grub_package("7.9", "c") == "bba"
    desk.sh("on_esp 'rm EFI/lifeboat/hashsum.mod'")
    assert update_grub_package("7.9", "d") == "bba"
    desk.sh(
        """
        cp /srv/status /var/lib/dpkg/status; truncate -s -4 /usr/lib/grub/x86_64-efi/hashsum.mod
        on_esp 'rm lifeboat/loader.json'
        """
    )
