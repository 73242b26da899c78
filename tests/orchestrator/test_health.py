"""What Fleet and `doctor` say needs attention."""

import pytest

from benchfleet.orchestrator.records import Mode
from benchfleet.orchestrator.store import latest, nodes
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.views import fleet, health
from support.latest_results import add, join

CASES = [f"unary/{op}/f32/3840" for op in ("abs", "neg", "sqr", "tanh", "sigmoid")]


@pytest.fixture
def transaction():
    with Database() as database, database.writing() as opened:
        yield opened


def troubles(transaction):
    rows = fleet.node_rows(transaction, nodes.list_nodes(transaction), latest.latest(transaction))
    return health.fleet_troubles(transaction, rows)


def test_a_drained_node_a_skip_and_a_rare_doubt_need_no_attention(transaction):
    join(transaction, "a", "b")
    nodes.set_mode(transaction, "b", Mode.DRAINED)
    add(transaction, "a", CASES, status="failed", value=None)
    add(transaction, "a", CASES)
    add(transaction, "a", CASES[:1], doubt="busy")
    add(transaction, "a", ["matmul/peak/f32"], status="skipped", value=None)
    assert troubles(transaction) == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"doubt": "busy"}, "doubtful results: 5 of"),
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
    (trouble,) = troubles(transaction)
    assert words in trouble.what
    nodes.set_mode(transaction, "a", Mode.RETIRED)
    assert troubles(transaction) == []


@pytest.mark.parametrize(
    ("modes", "words"),
    [
        ([Mode.DRAINED, Mode.DRAINED], "Every node is drained"),
        ([Mode.DRAINED, Mode.RETIRED], "Every node is drained"),
        ([Mode.RETIRED, Mode.RETIRED], "no node in service"),
        ([], "no node in service"),
    ],
)
def test_a_fleet_that_can_take_no_work_is_grave(transaction, modes, words):
    names = "ab"[: len(modes)]
    join(transaction, *names)
    add(transaction, "not in the fleet", CASES)
    for name, mode in zip(names, modes, strict=True):
        nodes.set_mode(transaction, name, mode)
    (trouble,) = troubles(transaction)
    assert trouble.grave and words in trouble.what
