"""Intervals, the rounds that narrow them, and a machine set against itself."""

import random
from statistics import fmean, median

import pytest

from benchfleet.orchestrator.analysis.intervals import interval
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.jobs.measuring import PASSES
from benchfleet.orchestrator.store import results
from support.in_process import as_json, benchfleet
from support.marks import sqlite_only_in_full
from support.simulation import SimulatedCluster, SimulatedNode, coordinator_of, finish, read, submit

CASE = "unary/abs/f32/3840"
NOISES = {
    "normal": lambda noise: noise.lognormvariate(0, 0.05),
    "only slower": lambda noise: 1 + noise.expovariate(20),
    "spikes": lambda noise: noise.lognormvariate(0, 0.02) * (2 if noise.random() < 0.1 else 1),
}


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
    assert rounds_taken(database, 0, time_limit=60) == PASSES
    assert PASSES < rounds_taken(database, 0.04, time_limit=60, precision=0.04) < 30
    assert rounds_taken(database, 0.2, time_limit=1.05) == 10  # A simulated round takes 0.1 s.
    assert rounds_taken(database, 0.2, time_limit=0) == PASSES
    assert rounds_taken(database, 0.2) == 7
    assert rounds_taken(database, 0.2, time_limit=60) == 30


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
