"""Stored histories of a case that has both time and memory."""

import json

import pytest

from benchfleet.agent.metrics import MEMORY
from benchfleet.orchestrator.analysis.speeds import of_verdicts
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.reports import html
from benchfleet.orchestrator.reports.speeds import speed_table
from support.in_process import as_json, benchfleet


def row(day, metric, value, unit, **more):
    when = {"measured_at": f"2026-01-{day + 1:02}T00:00:00Z", "revision": f"r{day}"}
    return {"case": "a/wall", "metric": metric, "value": value, "unit": unit, **when, **more}


@pytest.fixture
def store(tmp_path):
    def store(*rows):
        (file := tmp_path / "results.json").write_text(json.dumps(rows))
        return as_json("import", file)[0]["run"]

    return store


def both(day, seconds=1.0, mebibytes=100):
    return row(day, "time", seconds + day % 3 / 1000, "s"), row(day, "memory", mebibytes, "MiB")


def past(store, seconds=lambda day: 1.0):
    return store(*(entry for day in range(12) for entry in both(day, seconds(day))))


def verdicts(*command, status=0):
    return {case["metric"]: case["verdict"] for case in as_json(*command, status=status)["cases"]}


def test_steady_memory_does_not_pass_a_gate_whose_times_were_not_judged(store):
    past(store, lambda day: 1 + day % 2)
    found = verdicts("gate", "--run", store(*both(12, 2.2)), status=4)
    assert found == {"time": "inconclusive", "memory": "unchanged"}


def test_memory_in_another_unit_regresses_and_compare_shows_it(store):
    past(store)
    before, after = store(*both(12)), store(*both(13, mebibytes=400))
    assert verdicts("gate", "--run", after, status=1)["memory"] == "regressed"
    assert verdicts("compare", "runs", before, after)["memory"] == "regressed"
    assert as_json("results", "--metric", "memory")[0]["value"] == 400 << 20


def test_a_metric_that_a_file_drops_is_unmeasured(store):
    past(store)
    assert verdicts("gate", "--run", store(both(12)[0]), status=4)["memory"] == "unmeasured"


def test_a_skipped_metric_that_is_asked_for_is_no_pass(store):
    past(store)
    run = store(*both(12), row(12, "memory", None, "B", case="b/wall", status="skipped"))
    assert (
        "b/wall (memory)" in benchfleet("gate", "--run", run, "--metric", "memory", status=4).stderr
    )


def test_memory_is_not_shown_as_a_speed():
    doubled = of_verdicts([CaseVerdict("a", "", MEMORY, Verdict.REGRESSED, change=1)])
    assert [(row.name, row.value) for row in doubled.rows] == [("a (memory)", 0.5)]
    table = speed_table(doubled, "", ("case", "node"), metric=MEMORY.name)
    page = html.document("Machines", [table])
    assert "times as good" in page and "2× means half as much" in page
    assert "faster" not in page and ">speed<" not in page
