"""Migration 0007. The verdicts and figures here are those that the code before it gave."""

import json
import math

import pytest

from benchfleet.orchestrator.store import trials
from benchfleet.orchestrator.store.database import Database
from support import in_process, released
from support.simulation import SimulatedCluster, SimulatedNode, coordinator_of, finish, read

pytestmark = pytest.mark.filterwarnings("ignore:.*expression-based index")

GATE = JOB = 2  # In the release's database.
TIME = {"name": "time", "unit": "s", "better": "lower", "summary": "least"}
MEAN = TIME | {"name": "mean", "summary": "mean", "threshold": 0.1}
CRASH = {"side": 1, "status": "failed", "reason": "it crashed", "output": "a secret"}


def trial(name, change=0, screening=8, confirming=0, **more):
    """Return a trial as 0.2.0 stored it. Its pairs lie within 0.4% of the change."""
    case = {"name": f"fixed/{name}", "suite": "fixed"}
    ratios = [math.log1p(change) + 0.002 * (at % 5 - 2) for at in range(screening + confirming)]
    return {
        **{"case": case["name"], "base": case, "head": case, "metric": TIME, "failure": None},
        **{"screening": ratios[:screening], "confirming": ratios[screening:]},
        "alpha": 0.005 if confirming else None,
        "base_values": [0.001] * len(ratios),
        "head_values": [0.001 * math.exp(ratio) for ratio in ratios],
    } | more


FIRST_CALLS = {"alone": True, "first_calls": [[0.01, 0.1]] * 6, "until_first_calls": [[1, 1.1]] * 6}
OLD = [
    trial("slower", 0.05, confirming=6),
    trial("unconfirmed", 0.05, screening=4),
    trial("same", screening=4),
    trial("near", 0.02, confirming=7),
    trial("wide/a", 0.05),
    trial("one_pair", screening=1),
    trial("cached", **FIRST_CALLS),
    trial("waits", real_times=[[0.002, 0.004]] * 8),
    trial("stalls"),
    trial("stalls", 0.5, screening=4, confirming=6, metric=MEAN, watched=True),
    trial("crashes", screening=0, failure=CRASH),
    trial("added", screening=0, base=None, head_values=[0.003]),
]
EXPECTED = {  # Verdict, basis, pairs, confidence and change.
    "slower": ("regressed", "samples", 6, 0.99, 0.05035),
    "unconfirmed": ("unmeasured", "samples", 4, 0.95, 0.049),
    "same": ("unchanged", "samples", 4, 0.95, -0.001),
    "near": ("inconclusive", "samples", 7, 0.99, 0.0212),
    "wide/a": ("unchanged", "samples", 8, 0.95, 0.049),
    "one_pair": ("unmeasured", "samples", None, None, None),
    "cached": ("regressed", "first call", 6, 0.998, 9),
    "waits": ("regressed", "real time", 8, 0.998, 1),
    "stalls": ("regressed", "mean", 6, 0.99, 0.501),
    "crashes": ("broken", "samples", None, None, None),
    "added": ("new", "samples", None, None, None),
}


def add_trials(connection):
    connection.exec_driver_sql("DELETE FROM trials")
    connection.exec_driver_sql(
        "INSERT INTO trials (job_id, case_name, metric, pairs) VALUES (?, ?, ?, ?)",
        [(JOB, old["case"], old["metric"]["name"], json.dumps(old)) for old in OLD],
    )
    wider = """json_set(request, '$.gate.thresholds', json('[["fixed/wide", 0.1]]'))"""
    connection.exec_driver_sql(f"UPDATE runs SET request = {wider} WHERE id = {GATE}")


def leave_half_done(connection):
    """Make the gate one that a script queued, and that was measuring at the upgrade."""
    request = "json_set(request, '$.detached', json('true'))"
    ongoing = f"state = 'running', local = 0, finished_at = NULL, request = {request}"
    connection.exec_driver_sql(f"UPDATE runs SET {ongoing} WHERE id = {GATE}")
    connection.exec_driver_sql(f"UPDATE jobs SET state = 'running' WHERE id = {JOB}")


def shown(url, *options, status):
    found = in_process.as_json("gate", "--run", GATE, "--db", url, *options, status=status)
    return {row["case"].removeprefix("fixed/"): row for row in found["cases"]}


def test_each_trial_keeps_its_verdict_and_its_readings(database_url, tmp_path):
    with (
        released.database("0.2.0", add_trials, database_url, tmp_path),
        Database(database_url, upgrade=True) as database,
    ):
        stored = {found.case: found for found in read(database, trials.of_job, JOB)}
    rows = shown(database_url, status=3)
    for name, row in rows.items():
        figures = tuple(row[key] for key in ("verdict", "basis", "pairs", "confidence", "change"))
        assert figures == pytest.approx(EXPECTED[name], abs=1e-4), name
    assert rows.keys() == EXPECTED.keys() and rows["crashes"]["output"] == "a secret"
    assert (rows["slower"]["low"], rows["slower"]["high"]) == pytest.approx(
        (0.04527, 0.05545), 1e-3
    )
    assert [pair.ratio for pair in stored["fixed/slower"].pairs] == [
        *OLD[0]["screening"],
        *OLD[0]["confirming"],
    ]
    assert [pair.isolated for pair in stored["fixed/cached"].pairs] == [False] * 2 + [True] * 6
    assert all(pair.mean for pair in stored["fixed/stalls"].pairs)
    again = shown(database_url, "--threshold", "10%", status=3)
    assert again["slower"]["verdict"] == "unchanged"
    assert {again[name]["verdict"] for name in ("cached", "waits", "stalls")} == {"unmeasured"}


def test_an_old_export_joins_another_lab_and_is_exported_without_output(tmp_path):
    old = released.copy("0.2.0", add_trials, tmp_path)
    url, export = f"sqlite:///{tmp_path}/lab.db", tmp_path / "export.db"
    in_process.benchfleet("db", "restore", old, "--db", url)
    verdicts = {name: row["verdict"] for name, row in shown(url, status=3).items()}
    assert verdicts == {name: figures[0] for name, figures in EXPECTED.items()}
    in_process.benchfleet("db", "export", export, "--db", url)
    assert b"a secret" not in export.read_bytes()


def test_a_gate_that_was_half_done_fails_and_says_why(tmp_path):
    with Database(f"sqlite:///{released.copy('0.2.0', leave_half_done, tmp_path)}") as database:
        coordinator = coordinator_of(database, SimulatedCluster(builder=SimulatedNode()))
        run = finish(database, coordinator, GATE)
    assert run.state == "failed" and "was upgraded while this gate was measuring" in run.reason
