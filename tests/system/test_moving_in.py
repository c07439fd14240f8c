"""Taking over from other tools."""

from tests.system.scene import first_of, sent, sent_bytes

COPIES = {
    "syncoid": "syncoid --quiet --recursive --no-stream --compress=none --recvoptions=u $S $B/old",
    "bzfs": "bzfs $S $B/old --recursive --quiet",
    "zfs": "zfs send -R $S@2 | zfs receive -u $B/old",
}


@first_of("tool", *COPIES)
def test_another_tools_replica_is_carried_on(scene, tool):
    scene.allow("minimal")
    scene.sh(
        f"""
        zfs create $S/child; fill $S 3M; fill $S/child 3M
        zfs snapshot -r $S@1; zfs snapshot -r $S@2
        {COPIES[tool]}
        lpreserver replicate add backupsys backupuser 22 $S $B manual --name old
        fill $S/child 9K; zfs snapshot -r $S@3
        """
    )
    report = scene.replicate()
    assert (sent(report)["child"], sent_bytes(report) < 1 << 20) == (["3"], True)
    scene.assert_same_files("$S/child@3", "$B/old/child@3")
    scene.sh("lpreserver verify")


def test_sanoids_and_the_originals_settings_work_here(scene):
    scene.allow("minimal")
    printed = scene.sh(
        """
        for name in a a/tmp b; do zfs create $S/$name; done
        printf '%s\\n' "[$S/a]" 'use_template = main' 'recursive = yes' \\
            "[$S/a/tmp]" 'autosnap = no' '[template_main]' 'hourly = 3' 'hourly_warn = 2h' \\
            > /run/sanoid.conf
        echo "0 22 * * * root /usr/local/share/lpreserver/backend/runsnap.sh $S/b 10" > /run/crontab
        echo "$S/b:sync:backupsys:backupuser:22:$B" > /run/replication
        lpreserver import /run/{sanoid.conf,crontab,replication}; lpreserver run-due
        """
    )
    assert "no equal here for hourly_warn" in printed
    assert [name.split("@")[0] for name in sorted(scene.snapshots(scene.source))] == ["/a", "/b"]
    assert scene.snapshots(scene.replica) == scene.snapshots(f"{scene.source}/b")
