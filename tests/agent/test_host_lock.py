"""The host lock, between processes and between users."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.host_lock import HostBusy, host_lock
from support import needs

FIRST_USER, SECOND_USER = 61001, 61002
# It changes user after its imports, since another user may be unable to read this checkout.
HOLDER = """
import os, sys
from benchfleet.agent.measure.host_lock import HostBusy, host_lock

def forbid_creating(event, arguments):
    # Linux refuses this where fs.protected_regular is set, as it is on most desktops and servers.
    if event == "open" and str(arguments[0]) == os.environ["BENCHFLEET_HOST_LOCK"]:
        assert not arguments[2] & os.O_CREAT

sys.addaudithook(forbid_creating)
os.setgid(int(sys.argv[1]))
os.setuid(int(sys.argv[1]))
os.umask(0o077)
try:
    with host_lock(wait=False):
        print("held", flush=True)
        sys.stdin.read()
except HostBusy:
    print("busy")
"""


@pytest.fixture
def lock_file(monkeypatch):
    """Return the lock's path, in a folder that has the permissions of /tmp."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o1777)
        monkeypatch.setenv("BENCHFLEET_HOST_LOCK", f"{folder}/host.lock")
        yield Path(folder, "host.lock")


def holder(user):
    command = [sys.executable, "-c", HOLDER, str(user)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("mode", [None, 0o644], ids=["as made", "read-only"])
def test_two_users_take_turns(lock_file, mode):
    if os.getuid() != 0:
        needs.lacking("root, to act as two users")
    with holder(FIRST_USER) as first:
        assert first.stdout.readline() == "held\n"
        if mode:
            lock_file.chmod(mode)
        assert holder(SECOND_USER).communicate()[0] == "busy\n"
    assert holder(SECOND_USER).communicate()[0] == "held\n"
    assert [file.stat().st_uid for file in lock_file.parent.iterdir()] == [FIRST_USER]


def test_it_excludes_the_lock_that_the_first_release_takes(lock_file):
    released = FileLock(lock_file, mode=0o666, timeout=0)
    with host_lock(), pytest.raises(Timeout), released:
        pass
    with released, pytest.raises(HostBusy), host_lock(wait=False):
        pass


def test_a_waiter_does_not_settle_for_a_file_that_was_removed(lock_file):
    held, finished = threading.Event(), threading.Event()

    def wait_and_hold():
        with host_lock():
            held.set()
            finished.wait(60)

    with host_lock():
        threading.Thread(target=wait_and_hold, daemon=True).start()
        assert not held.wait(0.3)
        lock_file.unlink()
    assert held.wait(60)
    with pytest.raises(HostBusy), host_lock(wait=False):
        pass
    finished.set()


def test_a_link_in_its_place_is_refused_by_name(lock_file):
    lock_file.symlink_to(lock_file.with_name("elsewhere"))
    with pytest.raises(BenchfleetError, match=r"cannot take .*host\.lock"), host_lock():
        pass
