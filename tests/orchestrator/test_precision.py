"""Intervals, the rounds that narrow them, and a machine set against itself."""

import random
from statistics import fmean, median

import pytest

from benchfleet.agent.engine.messages import CaseRequest, SuiteCase
from benchfleet.agent.metrics import MEMORY, TIME
from benchfleet.orchestrator.analysis.precision import (
    FEWEST_REPLICATES,
    Tally,
    one_round_of,
    still_due,
)
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model import intervals
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store.database import Database
from support.in_process import as_json, benchfleet
from support.marks import sqlite_only_in_full
from support.projects import Repo
from support.simulation import SimulatedCluster, SimulatedNode, coordinator_of, finish, read, submit

CASE = "unary/abs/f32/3840"
NOISES = {
    "normal": lambda noise: noise.lognormvariate(0, 0.05),
    "only slower": lambda noise: 1 + noise.expovariate(20),
    "spikes": lambda noise: noise.lognormvariate(0, 0.02) * (2 if noise.random() < 0.1 else 1),
}


def interval(values):
    ratio = intervals.interval_ratio(intervals.margin(values))
    return (median(values) / ratio, median(values) * ratio) if ratio else (None, None)


@pytest.mark.parametrize("rounds", [3, 5, 12])
@pytest.mark.parametrize("draw", NOISES.values(), ids=NOISES)
def test_a_second_run_falls_within_the_interval_about_nine_times_in_ten(draw, rounds):
    noise, inside = random.Random(rounds), []
    for _ in range(1500):
        first, second = ([draw(noise) for _ in range(rounds)] for _ in range(2))
        low, high = interval(first)
        inside.append(low <= median(second) <= high)
    assert 0.87 < fmean(inside) < 0.995


def test_one_wild_round_does_not_widen_an_interval_much():
    low, high = interval([1, 1.01, 0.99, 1.005, 50])
    assert 0.9 < low < 1 < high < 1.1


@pytest.mark.parametrize("values", [[], [1.0], [0.0, 1.0, 2.0]])
def test_there_is_no_interval_without_two_rounds_above_zero(values):
    assert interval(values) == (None, None)


def rounds_taken(database, scatter, **settings):
    coordinator = coordinator_of(database, SimulatedCluster(a=SimulatedNode(scatter=scatter)))
    run = finish(database, coordinator, submit(database, KernelRun(patterns=(CASE,), **settings)))
    (result,) = read(database, results.find, run=run.id)
    return result.rounds


@sqlite_only_in_full
def test_a_case_is_measured_until_it_is_precise_or_the_time_is_up(database):
    assert rounds_taken(database, 0, time_limit=60) == FEWEST_REPLICATES
    assert FEWEST_REPLICATES < rounds_taken(database, 0.04, time_limit=60, precision=0.04) < 30
    assert rounds_taken(database, 0.2, time_limit=1.05) == 10  # A simulated round takes 0.1 s.
    assert rounds_taken(database, 0.2, time_limit=0) == FEWEST_REPLICATES
    assert rounds_taken(database, 0.2) == 7
    assert rounds_taken(database, 0.2, time_limit=60) == 30


def test_a_projects_imprecise_case_gets_more_rounds_while_there_is_time(tmp_path):
    count = tmp_path / "count"  # A line for each run. The values soon stop differing.
    report = (
        f"echo >> {count}; runs=$(wc -l < {count}); echo case,value,unit; echo steady,1,s; "
        "echo settling,$((runs < 7 ? 97 + runs : 100)),s"
    )
    suite = f'project = "demo"\n[[suite]]\nname = "s"\nkind = "report"\ncommand = "{report}"'
    project = Repo(tmp_path / "project", {"benchfleet.toml": suite})
    url = f"sqlite:///{tmp_path}/lab.db"

    def rounds(*options):
        count.unlink(missing_ok=True)
        run = project.json("run", "--db", url, *options)[0]["run"]
        with Database(url) as database:
            return {row.case: row.rounds for row in read(database, results.find, run=run)}

    assert rounds("--time-limit", "0s") == {"s/settling": 5, "s/steady": 5}
    assert rounds("--time-limit", "1h", "--precision", "3%") == {"s/settling": 7, "s/steady": 5}


def tally(name, metric=TIME, **fields):
    case = SuiteCase(name, name.partition("/")[0])
    return Tally(CaseRequest((case,), metric), **fields)


def test_no_case_is_refined_before_all_have_their_fewest_replicates():
    wide = tally("s/wide", replicates=5, values=[1, 2, 3, 4, 5])
    narrow = tally("s/narrow", replicates=5, values=[1] * 5)
    new, begun = tally("s/new"), tally("s/begun", replicates=2, values=[1, 1])
    assert still_due([wide, begun, narrow, new], 0.03, has_time=False) == [new, begun]
    assert still_due([wide, begun], 0.03, has_time=True) == [begun]
    assert still_due([wide, narrow], 0.03, has_time=True) == [wide]
    assert still_due([wide, narrow], 0.03, has_time=False) == []


def test_a_round_keeps_a_cases_metrics_together_and_all_of_a_report():
    report = [tally(f"report/{number}", together=True) for number in range(100)]
    others = [tally(f"s/{number}") for number in range(100)]
    memory = tally("s/0", MEMORY)
    assert one_round_of([*report, *others, memory]) == [*report, *others[:59], memory]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--precision", "0%"), "precision"), (("--time-limit", "soon"), "soon")],
)
def test_a_bad_precision_or_time_limit_is_refused(flags, cause):
    assert cause in benchfleet("run", CASE, *flags, status=2).stderr


@pytest.mark.parametrize(("speed", "verdict"), [(1, "no clear difference"), (1.25, "regressed")])
@sqlite_only_in_full
def test_machines_differ_only_if_they_really_do(speed, verdict, database, database_url):
    nodes = {"a": SimulatedNode(), "b": SimulatedNode()}
    for seed, (node, seconds) in enumerate(zip(nodes.values(), (1, speed), strict=True)):
        scatter_each_case(node, seconds * 1e-6, seed)
    coordinator = coordinator_of(database, SimulatedCluster(**nodes))
    run = finish(database, coordinator, submit(database, KernelRun(patterns=("unary",))))
    printed = benchfleet("compare", "nodes", "a", "b", "--db", database_url)
    assert f"Verdict: {verdict}" in printed.stdout
    rows = as_json("results", "--run", run.id, "--db", database_url)
    assert len(rows) > 100 and all(row["low"] < row["value"] < row["high"] for row in rows)


def scatter_each_case(node, seconds, seed):
    noise, measure = random.Random(seed), node._measurement

    def scattered(name):
        node.seconds = seconds * noise.lognormvariate(0, 0.08)
        return measure(name)

    node._measurement = scattered
