"""A coordinator that the database holds up loses no round, and takes no live run for killed."""

from types import SimpleNamespace

import pytest

from benchfleet.orchestrator.fleet import coordinator, queue
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.services import chores
from benchfleet.orchestrator.store import runs
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    lab_of,
    read,
    steps,
    submit,
)

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    for module in (coordinator, chores):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_round_is_not_late_because_the_coordinator_was(database, clock, monkeypatch):
    cluster = SimulatedCluster(a=SimulatedNode(held=True))
    steps(serving := coordinator_of(database, cluster), 2)
    submit(database, KernelRun(patterns=("unary/abs/f32/3840",)))
    steps(serving, 1)

    def wait_for_a_day(_):
        clock.now += 86_400

    with monkeypatch.context() as patch:
        patch.setattr(serving, "_add_jobs", wait_for_a_day)
        steps(serving, 1)
    assert not cluster.cancelled
    steps(serving, 1)  # It has still not answered, so now it is late.
    assert cluster.cancelled


def test_after_a_gap_a_run_gets_the_time_to_renew_its_lease(database, clock):
    run, looking = submit(database, KernelRun(), local=True), chores.Chores(lab_of(database), 0)
    for clock.now in (0, 1000, *range(1002, 1000 + queue.ATTENDED_LEASE, 2)):
        looking._end_abandoned()
        assert read(database, runs.get, run).state == "queued"
    clock.now += 2
    looking._end_abandoned()
    assert read(database, runs.get, run).reason == runs.KILLED
