"""What `gate --run` lets pass, on made-up histories."""

from dataclasses import replace

import pytest

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import UNKNOWN, Metric
from benchfleet.orchestrator.store.database import Database
from support.histories import entries, noisy, store
from support.in_process import as_json, benchfleet

QUIET = 0.005
SCORE = Metric("value", "percent", UNKNOWN)


@pytest.fixture
def add():
    with Database() as database:
        yield lambda *groups: store(database, *groups).run


def verdicts(run, *options, status=0):
    found = as_json("gate", "--run", run, *options, status=status)
    return {row["case"]: row["verdict"] for row in found["cases"]}


def today(day=40, **values):
    return [entry for case, value in values.items() for entry in entries(case, "n", [value], day)]


@pytest.mark.parametrize(
    ("value", "verdict", "status"),
    [(1.38, "inconclusive", 0), (1.55, "regressed", 1), (2, "regressed", 1)],
)
def test_another_cases_outlier_excuses_a_spike_and_no_more(add, value, verdict, status):
    spiky = noisy(40, 1, QUIET)
    spiky[10] = 3
    add(entries("spiky", "n", spiky), entries("parse", "n", noisy(40, 2, QUIET)))
    assert verdicts(add(today(spiky=0.99, parse=value)), status=status)["parse"] == verdict


@pytest.mark.parametrize(("value", "status"), [(1.3, 0), (2, 4)])
def test_a_short_history_excuses_no_doubling(add, value, status):
    add(entries("old", "n", noisy(40, 1, QUIET)), entries("young", "n", [1, 1.01], 38))
    verdicts(add(today(old=0.99, young=value)), status=status)


def test_a_case_that_the_last_run_measured_must_be_there(add):
    histories = (entries(case, "n", noisy(40, 1, QUIET)) for case in "ab")
    add(*histories, entries("long_gone", "n", noisy(10)))
    run = add(today(a=0.99))
    assert verdicts(run, status=4) == {"b": "unmeasured", "a": "unchanged"}
    verdicts(run, "--allow", "b")
    assert verdicts(add(today(41, a=0.99))) == {"a": "unchanged"}


def test_a_case_fails_the_gate_when_it_begins_to_be_skipped(add):
    add(*(entries(case, "n", noisy(40, 1, QUIET)) for case in "ab"))
    for day, verdict, status in ((40, "unmeasured", 4), (41, "inconclusive", 0)):
        measured, other = today(day, a=0.99, b=1)
        skipped = replace(other, value=None, status=Status.SKIPPED, reason="no card")
        assert verdicts(add([measured, skipped]), status=status)["b"] == verdict


@pytest.mark.parametrize("step", [-0.4, 0.4])
def test_a_change_with_no_direction_is_never_an_improvement(add, step):
    values = noisy(44, 1, QUIET, at40=step)
    before = add(entries("score", "n", values[:40], metric=SCORE))
    after = add(entries("score", "n", values[40:], 40, metric=SCORE))
    assert "--better" in benchfleet("gate", "--run", after, status=4).stdout
    (compared,) = as_json("compare", "runs", before, after, status=4)["cases"]
    assert compared["verdict"] == "unmeasured"
    benchfleet("detect")
    assert [alert["kind"] for alert in as_json("alerts")] == ["regression"]
    assert "direction" in benchfleet("alerts").stdout
