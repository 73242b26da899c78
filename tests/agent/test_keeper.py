"""A worker is a program of its own, which its keeper starts."""

import os
import sys
from contextlib import closing

import pytest

from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings


def worker_in(python):
    return closing(Worker(python, ["commands"], os.environ, NodeSettings().cpus))


def test_a_worker_is_no_fork_of_its_keeper():
    with worker_in(sys.executable) as worker:
        worker.ask("use_probe", 60)
        (process,) = worker.family()
        assert process.cmdline() != process.parent().cmdline()


def test_a_missing_interpreter_is_named():
    with worker_in("absent-python") as worker, pytest.raises(Refused, match="run absent-python"):
        worker.ask("use_probe", 60)
