"""One row that cannot be read stops nothing else."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from benchfleet.orchestrator.fleet import schedules
from benchfleet.orchestrator.jobs import KernelRun, load
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.store import runs, tables
from support import in_process
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    lab_of,
    read,
    steps,
    submit,
)

CASE = KernelRun(patterns=("unary/abs/f32/3840",))


def damage(database, table, **columns):
    with database.writing() as transaction:
        transaction.execute(update(table).values(columns))


@pytest.mark.parametrize(
    ("columns", "begun"),
    [
        ({"request": {"patterns": 3}}, False),
        ({"request": [1]}, True),
        ({"request": {"gate": {}}}, False),
        ({"request": {"threads": [-1], "patterns": ["unary/nothing"]}}, False),
        ({"request": {"type": "other"}}, False),
    ],
)
def test_a_run_that_cannot_be_read_fails_alone(database, database_url, columns, begun):
    cluster = SimulatedCluster(a=SimulatedNode())
    steps(coordinator := coordinator_of(database, cluster), 2)
    bad = submit(database, CASE)
    steps(coordinator, begun)
    damage(database, tables.Run, **columns)
    assert finish(database, coordinator, submit(database, CASE)).state == "done"
    assert finish(database, coordinator, bad).state == "failed"
    assert in_process.as_json("runs", "--db", database_url)[-1]["reason"]


@pytest.mark.parametrize("columns", [{"request": {"patterns": 3}}, {"timezone": "Nowhere"}])
def test_a_schedule_that_cannot_fire_is_paused_and_leaves_a_failed_run(
    database, database_url, columns
):
    lab_of(database).schedules.add(
        NewSchedule("nightly", "@daily", run=NewRun(patterns=CASE.patterns))
    )
    damage(database, tables.Schedule, **columns)
    in_process.benchfleet("schedule", "--db", database_url)
    for _ in range(2):
        schedules.fire_due(database, load, datetime(2100, 1, 1, tzinfo=UTC))
    (run,) = read(database, runs.list_runs)
    assert run.state == "failed" and "the schedule is paused" in run.reason
    if "timezone" in columns:  # So that a retry measures what the schedule would have.
        assert load(run.request).patterns == CASE.patterns
