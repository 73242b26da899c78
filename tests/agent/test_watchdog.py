"""The launcher's watch on Ray's workers. A small program stands in for the raylet."""

import math
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from benchfleet.agent.measure import watchdog
from support.commands import wait_until

TASK = """
import time
from benchfleet.agent.measure import watchdog
with watchdog.watched_task(), watchdog.step({}):
    print(flush=True)
    time.sleep(600)
"""
# The raylet: it starts one task, and says how that ended.
PARENT = "import subprocess, sys; print(subprocess.call(sys.argv[1:]))"


@contextmanager
def task(folder, limit):
    variables = os.environ | {watchdog.FOLDER_VARIABLE: str(folder)}
    command = [sys.executable, "-c", PARENT, sys.executable, "-c", TASK.format(limit)]
    options = {"env": variables, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as parent:
        try:
            parent.stdout.readline()
            yield parent, watchdog.Watchdog(folder, grace=0)
        finally:
            if parent.poll() is None:
                os.killpg(parent.pid, signal.SIGKILL)


def is_killed(parent, dog):
    wait_until(lambda: dog.look(parent.pid) or parent.poll() is not None)
    return int(parent.stdout.read()) == -signal.SIGKILL


def test_a_task_past_its_limit_is_killed_even_after_a_cleaner_took_the_folder(tmp_path):
    folder = tmp_path / "deadlines"
    watchdog.Watchdog(folder, grace=math.inf).look(os.getpid())
    with task(folder, 0.1) as (parent, dog):
        assert is_killed(parent, dog)


def test_a_task_within_its_limit_is_left_alone_until_it_is_frozen(tmp_path):
    (folder := tmp_path / "deadlines").mkdir()
    with task(folder, "") as (parent, dog):
        for _ in range(3):
            dog.look(parent.pid)
        (file,) = folder.iterdir()
        os.kill(int(file.name), signal.SIGSTOP)
        assert is_killed(parent, dog)
