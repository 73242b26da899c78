from dataclasses import replace

import pytest
from sqlalchemy import text

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric, metric_named
from benchfleet.orchestrator.model.options import CompareOptions, GateOptions
from benchfleet.orchestrator.store.database import Database
from support.histories import WIDE, entries, noisy, store
from support.in_process import as_json, benchfleet
from support.simulation import lab_of

QUIET = 0.002
RATE = Metric("throughput", "MB/s", "higher")


def compared(database, what, *names):
    return lab_of(database).comparisons.compare(what, names, CompareOptions())


def judged_run(database, run, *patterns):
    return lab_of(database).gates.judge(run, GateOptions(patterns=patterns))


def verdicts(comparison):
    return {case.case: case.verdict for case in comparison.cases}


def test_revisions_get_a_change_an_interval_and_a_verdict_for_each_case(database):
    upgrade = lambda day: {"compiler": f"gcc {12 + (day >= 20)}"}  # noqa: E731
    store(
        database,
        entries("a/slower", "n", noisy(30, 1, QUIET, at20=0.1), environment=upgrade),
        entries("a/fewer", "n", noisy(30, 2, QUIET, at20=-0.1), environment=upgrade, metric=RATE),
        entries("b/faster", "n", noisy(30, 3, QUIET, at20=-0.1), environment=upgrade),
        entries("b/same", "n", noisy(30, 4, QUIET), environment=upgrade),
        entries("b/noisy", "n", noisy(30, 5, 0.2), environment=upgrade),
        entries("c/young", "n", [1, 2], first=19, environment=upgrade),
        entries("c/gone", "n", [1], first=19, environment=upgrade),
        entries("c/come", "n", [1], first=20, environment=upgrade),
    )
    found = compared(database, "revisions", "r019", "r020")
    assert verdicts(found) == {
        "a/slower": "regressed",
        "a/fewer": "regressed",
        "b/faster": "improved",
        "b/same": "unchanged",
        "b/noisy": "inconclusive",
        "c/young": "inconclusive",
        "c/come": "new",
        "c/gone": "removed",
    }
    cases = {case.case: case for case in found.cases}
    assert cases["a/slower"].low < 0.1 < cases["a/slower"].high
    assert "too little history" in cases["c/young"].reason
    assert found.differences == ["environment on n: compiler gcc 12 → gcc 13"]
    assert found.suites[0].change == pytest.approx(0.105, abs=0.01)
    assert found.suites[2].left_out == 2


def test_nodes_are_compared_by_rate_with_the_features_that_differ(database):
    store(
        database,
        entries("read", "small", noisy(9, 1, QUIET), threads=2, rates={"bytes/s": 20.0}),
        entries("read", "big", noisy(9, 2, QUIET), threads=8, rates={"bytes/s": 80.0}, cpu=WIDE),
    )
    found = compared(database, "nodes", "small", "big")
    assert (found.cases[0].change, found.cases[0].verdict) == (pytest.approx(-0.75), "improved")
    assert found.differences == ["cpu: Plain → Wide", "features: +avx512bw +avx512f"]


def test_nothing_is_compared_across_cpus_or_nodes_unasked(database):
    store(database, entries("f", "n", noisy(9)))
    store(database, entries("f", "n", [5], first=9, cpu=WIDE))
    store(database, entries("f", "other", [5], first=9))
    for found in (compared(database, "runs", "1", "2"), judged_run(database, 2)):
        (case,) = found.cases
        assert (case.verdict, case.change) == ("unmeasured", None)
        assert "on Plain, then on Wide" in case.reason
    with pytest.raises(NothingToCompare, match="compare nodes"):
        compared(database, "runs", "1", "3")


def test_a_run_is_judged_against_the_level_since_the_last_step_and_not_the_future(database):
    store(database, entries("f", "n", noisy(40, 1, QUIET, at30=0.5)))
    run = store(database, entries("f", "n", [1.5], first=40)).run
    store(database, entries("f", "n", noisy(30, 2, QUIET), first=41))
    assert verdicts(judged_run(database, run)) == {"f": "unchanged"}


def test_a_lone_result_must_lie_beyond_its_own_and_its_neighbours_outliers(database):
    spiky = noisy(40, 1, QUIET)
    spiky[10] = 1.3
    store(database, entries("spiky", "n", spiky), entries("steady", "n", noisy(40, 2, QUIET)))

    def judged(values, *patterns):
        groups = (entries(case, "n", values, first=40) for case in ("spiky", "steady"))
        run = store(database, *groups).run
        found = judged_run(database, run, *patterns)
        with database.writing() as transaction:
            transaction.execute(text(f"DELETE FROM results WHERE run_id = {run}"))
        return [case.verdict for case in sorted(found.cases, key=lambda case: case.case)]

    assert judged([1.2]) == ["inconclusive", "inconclusive"]
    assert judged([1.2], "steady") == ["regressed"]
    assert judged([1.5]) == ["inconclusive", "regressed"]
    assert judged([1.05, 1.05, 1.05]) == ["regressed", "regressed"]


def test_gates_exit_status_says_what_happened():
    def branch(case, value, **fields):
        (entry,) = entries(case, "n", [value], first=40, **fields)
        return [replace(entry, origin=replace(entry.origin, branch="feature"))]

    with Database() as database:
        store(
            database,
            entries("f", "n", noisy(40, 1, QUIET)),
            entries("noisy", "n", noisy(40, 1, 0.2)),
        )
        store(database, branch("f", 1), branch("noisy", 1))
        store(database, branch("f", 1.2))
        store(database, branch("f", 0, status=Status.FAILED, reason="it crashed"))
        store(database, branch("g", 1))
    assert as_json("gate", "--run", 2)["verdict"] == "unchanged"
    benchfleet("gate", "--run", 2, "--strict", status=4)
    benchfleet("gate", "--run", 2, "nothing", status=2)
    slower, gone = as_json("gate", "--run", 3, status=1)["cases"]
    assert (slower["change"], gone["verdict"]) == (pytest.approx(0.2, abs=0.01), "unmeasured")
    benchfleet("gate", "--run", 3, "--threshold", "30%", "--allow", "noisy")
    assert "it crashed" in benchfleet("gate", "--run", 4, status=3).stdout
    assert "no history" in benchfleet("gate", "--run", 5, status=4).stdout
    assert (
        "Geometric mean of demo"
        in benchfleet("compare", "runs", 2, 3, "--format", "markdown").stdout
    )


def test_running_a_regression_again_does_not_make_it_an_outlier(database):
    store(database, entries("f", "n", noisy(40, 1, QUIET)))
    for day in (40, 41):
        run = store(database, entries("f", "n", [1.3], first=day)).run
        assert verdicts(judged_run(database, run)) == {"f": "regressed"}


def test_a_case_that_fails_is_broken_though_the_first_side_lacks_it(database):
    def failing(case, **where):
        (entry,) = entries(case, "n", [1], first=9, **where)
        return [replace(entry, value=None, status=Status.FAILED, reason="a crash")]

    steady, moved = entries("steady", "n", [1] * 10), entries("moved", "n", [1] * 9)
    store(database, steady, moved, failing("added"), failing("moved", cpu=WIDE))
    found = compared(database, "revisions", "r008", "r009")
    assert verdicts(found) == {"added": "broken", "moved": "broken", "steady": "unchanged"}
    assert (found.verdict, found.cases[0].reason) == ("broken", "failed: a crash")


def test_a_run_of_many_revisions_is_compared_at_its_newest(database):
    values = noisy(30, 1, QUIET, at27=0.3)
    store(database, entries("parse", "n", values[:10]))
    store(database, entries("parse", "n", values[10:], first=10))
    (case,) = compared(database, "runs", "1", "2").cases
    assert (case.verdict, case.base, case.head) == ("regressed", values[9], values[29])


def test_a_fall_to_zero_shows_both_values(database):
    store(database, entries("stream", "n", [900, 0], metric=RATE))
    (case,) = compared(database, "revisions", "r000", "r001").cases
    assert (case.verdict, case.base, case.head) == ("unmeasured", 900, 0)


def test_a_broken_case_does_not_make_two_machines_runs_comparable(database):
    (entry,) = entries("parse", "b", [1])
    store(database, entries("parse", "a", [1]))
    store(database, [replace(entry, value=None, status=Status.FAILED)])
    with pytest.raises(NothingToCompare, match="one is from a, and the other from b"):
        compared(database, "runs", "1", "2")


def test_allocations_that_rise_from_zero_regress_with_no_made_up_ratio(database):
    allocations = metric_named("allocations", "1", "lower")
    for first, counts in ((0, [0] * 8), (8, [3])):
        times = entries("parse", "n", [1] * len(counts), first)
        store(database, times, entries("parse", "n", counts, first, metric=allocations))
    for found in (compared(database, "revisions", "r007", "r008"), judged_run(database, 2)):
        worst = found.cases[0]
        assert (worst.verdict, worst.change, worst.high) == ("regressed", None, None)
        assert (worst.base, worst.head) == (0, 3)
