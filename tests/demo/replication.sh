#!/bin/bash
# `make demo`. It runs as root in the lab's guest, which is also its own backup server.
set -euo pipefail

say() { printf '\n\n== %s\n' "$*"; }
show() { printf '\n# %s\n' "$1"; eval "$1"; }

say "Two pools, some files, and an account with few rights on the backup server"
show 'zpool create tank1 /dev/disk/by-id/virtio-scratch1'
show 'zfs create tank1/home; cp -r /usr/share/zoneinfo/Europe /tank1/home'
show 'zpool create -m none zpoolbackup /dev/disk/by-id/virtio-scratch2'
show 'zfs create zpoolbackup/backups'
show 'zfs allow -u backupuser create,receive,mount,userprop,destroy,send,hold zpoolbackup/backups'

say "Schedule nightly snapshots, each to be copied to the backup server"
show 'lpreserver cronsnap tank1 start daily@22 10'
show 'lpreserver replicate add backupsys backupuser 22 tank1 zpoolbackup/backups sync'
show 'cat /etc/cron.d/lpreserver'

say "Run tonight's job now: snapshot, prune, replicate"
show 'lpreserver mksnap tank1'

say "Send a large file, and lose the link in mid-stream"
show 'head -c 64M /dev/urandom > /tank1/home/film'
show 'lpreserver snapshot create tank1 with-film'
replica=zpoolbackup/backups/$(hostname)
(
    for _ in $(seq 300); do
        zpool sync zpoolbackup
        (($(zfs get -Hpo value used "$replica") < 24 << 20)) || break
        sleep 0.3
    done
    printf '\n(resetting the TCP connections to sshd)\n'
    ss --kill dst 127.0.0.1 dport = 22 > /dev/null
) &
show 'lpreserver replicate run tank1 --bwlimit 4M'
wait

say "Compare the replica with the source"
show 'lpreserver status'
show "mount -t zfs $replica/home@with-film /mnt"
show 'sha256sum /tank1/home/film /mnt/film'
show 'diff --recursive --no-dereference /tank1/home /mnt && echo "All files are identical."'
