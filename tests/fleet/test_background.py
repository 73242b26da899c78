"""Background runs, such as an investigation's, give way to every other."""

from benchfleet.orchestrator.fleet import coordinator as coordinating
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.store import runs
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    read,
    steps,
    submit,
)

ABS = ("unary/abs/f32/3840",)


def test_a_long_round_is_interrupted_for_other_work_and_run_again(database, monkeypatch):
    monkeypatch.setattr(coordinating, "_BACKGROUND_ROUND", 0)
    cluster = SimulatedCluster(a=(node := SimulatedNode(held=True)))
    steps(coordinator := coordinator_of(database, cluster), 2)
    background = submit(database, KernelRun(patterns=ABS, background=True))
    steps(coordinator, 3)
    assert not cluster.cancelled
    scheduled = submit(database, KernelRun(patterns=ABS), schedule="nightly")
    steps(coordinator, 3)
    assert len(cluster.cancelled) == 1
    node.held = False
    assert finish(database, coordinator, scheduled).state == "done"
    assert read(database, runs.get, background).jobs[0].rounds_done == 0
    assert finish(database, coordinator, background).state == "done"
