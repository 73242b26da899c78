"""What Fleet and `doctor` say needs attention."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from benchfleet.orchestrator.model.nodes import Level, NodeMode
from benchfleet.orchestrator.store import nodes
from benchfleet.orchestrator.store.database import Database
from support.latest_results import add, join
from support.simulation import lab_of

CASES = [f"unary/{op}/f32/3840" for op in ("abs", "neg", "sqr", "tanh", "sigmoid")]


@pytest.fixture
def transaction():
    with Database() as database, database.writing() as opened:
        yield opened


def problems(transaction):
    database = SimpleNamespace(reading=lambda: nullcontext(transaction))
    return lab_of(database).nodes.status().problems


def test_a_drained_node_a_skip_and_a_rare_doubt_need_no_attention(transaction):
    join(transaction, "a", "b")
    nodes.set_mode(transaction, "b", NodeMode.DRAINED)
    add(transaction, "a", CASES, status="failed", value=None)
    add(transaction, "a", CASES)
    add(transaction, "a", CASES[:1], warning="busy")
    add(transaction, "a", ["matmul/peak/f32"], status="skipped", value=None)
    assert problems(transaction) == []


def test_a_drained_node_that_is_offline_needs_attention(transaction):
    join(transaction, "a", "b")
    nodes.set_mode(transaction, "b", NodeMode.DRAINED)
    nodes.mark_offline(transaction, ["b"])
    (problem,) = problems(transaction)
    assert "b is drained and offline" in problem.found


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"warning": "busy"}, "doubtful results: 5 of"),
        ({"status": "wrong", "value": None}, "broken results: 5 of"),
        ({"status": "failed", "value": None}, "broken results: 5 of"),
        ({"status": "timeout", "value": None}, "broken results: 5 of"),
        ({"status": "skipped", "value": None}, "skipped every case"),
    ],
)
def test_poor_results_need_attention_until_the_node_is_retired(transaction, fields, words):
    join(transaction, "a", "b")
    add(transaction, "a", CASES)
    add(transaction, "a", CASES, **fields)
    (problem,) = problems(transaction)
    assert words in problem.found
    nodes.set_mode(transaction, "a", NodeMode.RETIRED)
    assert problems(transaction) == []


@pytest.mark.parametrize(
    ("modes", "words"),
    [
        ([NodeMode.DRAINED, NodeMode.DRAINED], "Every node is drained"),
        ([NodeMode.DRAINED, NodeMode.RETIRED], "Every node is drained"),
        ([NodeMode.RETIRED, NodeMode.RETIRED], "no node in service"),
        ([], "no node in service"),
    ],
)
def test_a_fleet_that_can_take_no_work_is_grave(transaction, modes, words):
    names = "ab"[: len(modes)]
    join(transaction, *names)
    add(transaction, "not in the fleet", CASES)
    for name, mode in zip(names, modes, strict=True):
        nodes.set_mode(transaction, name, mode)
    (problem,) = problems(transaction)
    assert problem.level == Level.FAILED and words in problem.found
