"""The project works when pip installs it, away from the checkout."""

import subprocess

import pytest

pytestmark = pytest.mark.full


@pytest.mark.parametrize("package", ["/opt/*.whl", "git+file:///opt/checkout"])
def test_the_two_lines_work_after_pip_install(scene, package, tmp_path):
    archive = tmp_path / "source.tar"
    subprocess.run(["tar", "-cf", archive, "-C", scene.guest.folder / "source", "."], check=True)
    scene.guest.put(archive, "/opt/source.tar")
    scene.allow("minimal")
    output = scene.sh(
        f"""
        rm -rf /opt/checkout /opt/venv; mkdir /opt/checkout; cd /opt/checkout
        tar -xof /opt/source.tar --exclude=build --exclude='*.egg-info'
        git init -q; git add .; git -c user.name=lab -c user.email=lab@localhost commit -qm lab
        cd /; python3 -m venv /opt/venv
        /opt/venv/bin/pip install -q --no-index --find-links /opt/python/wheels {package}
        PATH=/opt/venv/bin:$PATH
        lpreserver cronsnap $S start daily@22 10
        lpreserver replicate add backupsys backupuser 22 $S $B sync
        job=$(sed -n 's/^...0 . . . . root //p' /etc/cron.d/lpreserver)
        env -i sh -c "$job"; echo "$job"
        """
    )
    assert "/opt/venv/bin/python" in output
    scene.assert_mirrored()
