"""Machines are compared on the same code, whichever revisions they have run since."""

from datetime import UTC, datetime

import pytest

from benchfleet.agent.metrics import FIRST
from benchfleet.orchestrator.model.capabilities import ReportOptions
from benchfleet.orchestrator.model.options import CompareOptions
from benchfleet.orchestrator.model.speeds import Scope
from support.latest_results import add, add_project
from support.simulation import lab_of, machine


def fill(database, *measurements):
    """Store each node, revision and time on machines with one cpu. Revisions go by their days."""
    with database.writing() as transaction:
        for node, day, seconds in measurements:
            committed = datetime(2026, 1, day, tzinfo=UTC)
            times = {"pack": seconds, "unpack": seconds}
            add_project(
                transaction, node, f"r{day}", times, hardware=machine(), committed=committed
            )
    return lab_of(database)


def ranking(lab):
    (standing,) = lab.machines.standings(lab.machines.latest(), Scope.CORE)
    return standing


def test_every_view_takes_the_latest_shared_revision(database):
    history = [("fast", day, 9 if day < 3 else 2) for day in (1, 2, 3, 4, 6, 8, 10)]
    lab = fill(database, *history, ("slow", 3, 3), ("slow", 2, 1), ("slow", 9, 0.5))
    standing = ranking(lab)
    assert (standing.revision, standing.scores) == ("r3", pytest.approx({"fast": 1.5, "slow": 1}))
    fast, slow = lab.nodes.status().nodes
    page = lab.machines.compare(fast, [slow], FIRST)
    assert [row.value for row in page.speeds.rows] == pytest.approx([1 / 1.5] * len(Scope))
    command = lab.comparisons.compare("nodes", ("fast", "slow"), CompareOptions())
    assert [case.change for case in command.cases] == pytest.approx([0.5, 0.5])
    assert command.differences == []


def test_machines_that_share_no_revision_are_not_compared(database):
    lab = fill(database, ("a", 1, 1), ("b", 2, 5))
    assert ranking(lab).scores == {}
    found = lab.comparisons.compare("nodes", ("a", "b"), CompareOptions())
    assert {(case.verdict, case.change) for case in found.cases} == {("unmeasured", None)}
    assert found.differences == ["revision: r1 → r2, in 2 cases"]


def test_a_machine_that_is_behind_is_named_and_can_still_be_compared(database):
    lab = fill(database, ("a", 1, 1), ("a", 2, 1), ("b", 2, 2), ("behind", 1, 4))
    assert ranking(lab).unranked == {"behind": "no results of revision r2"}
    first, *others = lab.nodes.every()
    rows = lab.machines.compare(first, others, FIRST).speeds.rows
    assert {row.of: row.value for row in rows} == pytest.approx({"b": 0.5, "behind": 0.25})


def test_a_side_branch_does_not_take_over_the_ranking(database):
    lab = fill(database, ("a", 1, 1), ("b", 1, 2))
    with database.writing() as transaction:
        for node, seconds in (("a", 9), ("b", 1)):
            add_project(transaction, node, "r9", {"pack": seconds, "new": seconds}, branch="try")
    assert (ranking(lab).revision, ranking(lab).leaders) == ("r1", ["a"])


def test_a_comparison_opens_on_machines_that_share_cases(database):
    lab = fill(database, ("x", 1, 1), ("y", 1, 2))
    with database.writing() as transaction:
        add_project(transaction, "alone", "r1", dict.fromkeys("abcdef", 1))
    known = {node.name: node for node in lab.nodes.every()}
    assert lab.machines.usual_comparison(known) == ("x", ["y"])
    assert lab.machines.usual_comparison(known, "alone") == ("alone", [])


def test_the_report_takes_a_shared_revision_or_says_that_there_is_none(database):
    with database.writing() as transaction:
        for node, revision, speed in (
            ("a", "r1", 2),
            ("b", "r1", 1),
            ("b", "r2", 4),
            ("c", "r3", 9),
        ):
            add(transaction, node, ["matmul/peak/f32/threads=all"], speed, revision=revision)
    pair, three = (
        lab_of(database).machines.report(ReportOptions(tuple(names))) for names in ("ab", "abc")
    )
    assert [figure.value for figure in pair.figures] == pytest.approx([8e10, 4e10])
    assert not any("different code" in note for note in pair.notes)
    assert three.notes[0].endswith("a, b at r1; c at r3.")
