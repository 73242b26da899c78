"""The search for culprits, on made-up commits whose true costs are known."""

import math
import random

from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis import culprits
from benchfleet.orchestrator.analysis.paired import judge
from benchfleet.orchestrator.model.verdicts import CaseVerdict


def search(length, planted, noise=0.0, broken=(), seed=0):
    """Return the steps that are found, and the number of measurements."""
    asked = set()

    def measure(base, head, attempt):
        asked.add(question := (base, head, attempt))
        if {int(base), int(head)} & {*broken}:
            return None
        truth = sum(math.log1p(size) for at, size in planted.items() if int(base) < at <= int(head))
        seen = truth + random.Random(repr((seed, question))).gauss(0, noise)
        change, low, high = (math.expm1(seen + side * 2.6 * noise) for side in (0, -1, 1))
        verdict = judge(low, high, TIME, 0.02)
        return CaseVerdict("a", "", TIME, verdict, change=change, threshold=0.02)

    chain = list(map(str, range(length + 1)))
    return culprits.find_steps(chain, measure("0", chain[-1], 0), measure), len(asked)


@given(
    st.dictionaries(st.integers(1, 60), st.floats(0.05, 0.1), min_size=1, max_size=3),
    st.integers(0, 1000),
)
def test_each_slowdown_is_found_through_noise_and_nothing_else(planted, seed):
    steps, _ = search(60, planted, noise=0.005, seed=seed)
    assert [step.commits for step in steps] == [[str(at)] for at in sorted(planted)]


def test_one_culprit_among_a_thousand_takes_a_dozen_measurements():
    steps, asked = search(1000, {617: 0.1})
    assert [step.commits for step in steps] == [["617"]] and asked <= 12


def test_a_stretch_that_does_not_build_is_stepped_over():
    steps, _ = search(60, {50: 0.1}, broken=range(22, 38))
    assert [step.commits for step in steps] == [["50"]]


def test_a_change_that_came_bit_by_bit_has_no_culprit():
    assert search(20, dict.fromkeys(range(1, 21), 0.005))[0] == []
