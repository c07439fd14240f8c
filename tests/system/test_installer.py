"""What pc-sysinstall does before it writes. tests/boot boots what it installs."""

DISK = "/dev/disk/by-id/virtio-scratch"


def test_all_errors_are_listed_and_no_disk_is_written(guest):
    done = guest.attempt(
        f"""
        printf 'Debian it is not' > /run/file; tar -cf /run/root.tar -C /run file
        echo precious > {DISK}3
        cat > /run/install.cfg <<KEYS
installMode=fresh
zpoolName=tank
timeZone=Mars/Olympus
localPath=/run
installFile=root.tar
disk0={DISK}3
partition=all
commitDiskPart
disk0-part=ZFS 0 /,/opt(compression=best) (mirror: {DISK}1 vda)
commitDiskLabel
KEYS
        pc-sysinstall -c /run/install.cfg
        """
    )
    assert (done.returncode, done.stdout) == (1, "")
    for error in (
        "EXITERROR: The configuration has errors",
        "line 2: a pool named tank exists",
        "line 3: there is no timeZone 'Mars/Olympus'",
        "line 5: /run/root.tar is not the root of a Debian system",
        "belongs to the imported pool tank",
        "line 9: /dev/vda is in use: /dev/vda is mounted at /",
        "line 9: tank/opt: 'compression' must be one of",
    ):
        assert error in done.stderr
    assert guest.run(f"head -1 {DISK}3; zpool list -Ho name") == "precious\nbackup\ntank\n"


def test_the_queries(guest):
    def asked(query):
        return guest.run(f"pc-sysinstall {query}").splitlines()

    assert asked("disk-list")[:2] == ["vda: root", "vdb: scratch1"]
    assert asked("disk-info vdb")[1:] == ["heads=255", "sectors=63", "size=204800", "type=GPT"]
    assert asked("disk-part vdb")[:2] == ["vdb-format: GPT", "vdb1-sysid: zfs"]
    assert asked("disk-part vdf") == ["vdf-freemb: 204800", "vdf-freeblocks: 419430400"]
    assert asked("detect-nics")[0].startswith("eth0: <virtio_net ")
    assert asked("detect-laptop") + asked("detect-emulation") == ["laptop: NO", "emulation: NO"]
    assert 3500 < int(asked("sys-mem")[0]) <= 4096
    assert "Europe/Berlin" in asked("list-tzones")
    assert "Unknown Command: frob" in guest.attempt("pc-sysinstall frob").stderr
