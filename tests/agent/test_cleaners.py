"""What lives in /tmp for weeks does not look old to a cleaner."""

import fcntl
import os
import subprocess
import sys

import pytest

from benchfleet.agent.cluster.cleaners import touch_all
from benchfleet.agent.measure.host_lock import host_lock

GUARD = """
import pathlib, sys
from benchfleet.agent.cluster.cleaners import guard_from_cleaners
guard_from_cleaners(pathlib.Path(sys.argv[1]))
print(flush=True)
sys.stdin.read()
"""


def test_all_in_rays_folder_is_touched_but_not_what_a_link_points_to(tmp_path):
    (empty := tmp_path / "ray/empty").mkdir(parents=True)
    (token := tmp_path / "ray/token").touch()
    (outside := tmp_path / "outside").touch()
    (tmp_path / "ray/link").symlink_to(outside)
    for path in (empty.parent, empty, token, outside):
        os.utime(path, (0, 0))
    touch_all(empty.parent)
    assert all(path.stat().st_mtime for path in (empty.parent, empty, token))
    assert not outside.stat().st_mtime


def test_rays_folder_has_the_lock_that_systemd_tmpfiles_respects(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", GUARD, tmp_path], **pipes) as launcher:
        launcher.stdout.readline()
        folder = os.open(tmp_path, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(folder)


def test_the_host_lock_is_new_while_it_is_held(home):
    (lock := home / "host.lock").touch()
    os.utime(lock, (0, 0))
    with host_lock():
        assert lock.stat().st_mtime
