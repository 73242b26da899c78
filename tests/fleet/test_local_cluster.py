"""The cluster of a run with no fleet. Functions of the standard library serve as its tasks."""

import os
import signal
import subprocess
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil
import pytest

from benchfleet.agent.cluster import task_process, task_server
from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import standby
from benchfleet.orchestrator.fleet.cluster import Lost
from benchfleet.orchestrator.fleet.local_cluster import local_cluster
from support.commands import alive, descendants, wait_until

# It holds the host lock, and leaves a process that has a session of its own and no parent.
STUCK = """
import subprocess, time
from benchfleet.agent.measure.host_lock import host_lock
with host_lock():
    subprocess.call(["sh", "-c", "sleep 600 &"], start_new_session=True)
    open(started, "w").close()
    time.sleep(600)
"""


def start(cluster, task, *arguments):
    (member,) = cluster.members()
    return cluster.start(member, task, *arguments)


def answer(cluster, task, *arguments):
    ticket, deadline = start(cluster, task, *arguments), time.monotonic() + 120
    while not (answers := cluster.collect(0.05)):
        assert time.monotonic() < deadline
    return answers[ticket]


def test_a_task_has_the_nodes_settings_and_no_secret_or_module_of_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setenv("BENCHFLEET_DB", "postgresql://me:secret@127.0.0.1/lab")
    (tmp_path / "of_the_project.py").touch()
    with local_cluster(node := NodeSettings("desk")) as cluster:
        assert list(cluster.members().values()) == ["desk"]
        assert answer(cluster, NodeSettings.inherited) == node
        assert answer(cluster, os.getenv, "BENCHFLEET_DB") is None
        assert answer(cluster, import_module, "of_the_project") == Lost(
            "ModuleNotFoundError: No module named 'of_the_project'"
        )
        # Neither its output nor its input is the line to the command.
        assert answer(cluster, subprocess.call, ["sh", "-c", "echo noise; cat"]) == 0
        assert answer(cluster, bytes.upper, b"a" * (4 << 20)) == b"A" * (4 << 20)
        folder, process = answer(cluster, os.getcwd), psutil.Process(answer(cluster, os.getpid))
    assert not Path(folder).exists() and not alive([process])


def test_a_crashed_or_frozen_task_is_lost_and_the_next_gets_a_new_process(monkeypatch):
    monkeypatch.setattr(task_process, "_WATCH_EVERY", 0)
    monkeypatch.setattr(watchdog, "Watchdog", partial(watchdog.Watchdog, grace=0))
    with local_cluster(NodeSettings()) as cluster:
        assert answer(cluster, os._exit, 7) == Lost("the task's process exited with status 7")
        os.kill(answer(cluster, os.getpid), signal.SIGSTOP)
        # The request is more than a pipe holds, and nothing reads it.
        assert "died: Killed" in answer(cluster, len, bytes(4 << 20)).cause


def test_cancelling_ends_all_that_a_task_started_and_frees_the_host(tmp_path):
    with local_cluster(NodeSettings()) as cluster:
        task = psutil.Process(answer(cluster, os.getpid))
        ticket = start(cluster, exec, STUCK, {"started": str(tmp_path / "started")})
        wait_until((tmp_path / "started").exists)
        assert len(family := descendants(task.ppid())) == 2
        cluster.cancel(ticket)
        assert not alive(family) and cluster.collect(0) == {}
        with host_lock(wait=False):
            pass


@pytest.mark.full
def test_the_runs_of_one_command_share_a_process_that_ends_with_it():
    with standby.standing_by():
        with local_cluster(NodeSettings("first")) as cluster:
            assert answer(cluster, task_server.load) is None  # Nothing else would see it fail.
            process = psutil.Process(answer(cluster, os.getpid))
        with local_cluster(NodeSettings("second")) as cluster:
            assert answer(cluster, os.getpid) == process.pid
            assert answer(cluster, NodeSettings.inherited).name == "second"
            start(cluster, time.sleep, 600)
        assert not alive([process])
        with local_cluster(NodeSettings()) as cluster:
            process = psutil.Process(answer(cluster, os.getpid))
    assert not alive([process])
