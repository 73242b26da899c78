"""What keeps a case from running beside others, seen on real processes."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from benchfleet.agent.measure.process import Worker
from benchfleet.agent.workers.sharing import SharingWatch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has lanes")

PROGRAM = """import _socket, _thread, os, sys, time
def work(lock=None, seconds=0.05):
    while time.thread_time() < seconds: pass
    if lock: lock.release()
print(flush=True)
exec(input())
print(flush=True)
input()
"""


@pytest.mark.parametrize(
    ("code", "can_share"),
    [
        # Its work dwarfs the tick by which the system's counts of CPU time may differ.
        ("ours = open('ours', 'w'); kept = open(sys.executable); work(seconds=0.2)", True),
        ("kept = open('theirs', 'w')", False),
        ("kept = _socket.socket()", False),
        ("os.system('true')", False),
        (
            "lock = _thread.allocate_lock(); lock.acquire(); "
            "_thread.start_new_thread(work, (lock,)); lock.acquire()",
            False,
        ),
    ],
)
def test_only_one_thread_with_nothing_of_others_can_share(code, can_share, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-IS", "-c", PROGRAM]
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        process.stdout.readline()
        watch = SharingWatch(process.pid, [os.fspath(tmp_path / "ours")])
        print(code, file=process.stdin, flush=True)
        assert process.stdout.readline() == "\n"
        assert watch.can_share(our_bytes=2) == can_share  # The two lines that it printed.
        process.kill()


def test_a_whole_command_is_covered_however_soon_it_ends(tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:1]
    with closing(Worker(sys.executable, ["commands"], os.environ, cpus, tmp_path)) as worker:

        def can_share(script):
            how = {"cpus": cpus, "stdout": str(tmp_path / "printed")}
            return worker.ask("observe", 60, command=["sh", "-c", script], **how)["can_share"]

        assert can_share("echo result; echo remark >&2")
        assert not can_share("(:); :")
