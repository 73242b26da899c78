"""The search for culprits, on made-up commits whose true costs are known."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.metrics import TIME, Metric
from benchfleet.orchestrator.analysis import culprits
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.services.commit_graph import CommitGraph
from benchfleet.orchestrator.services.sources.git import Repository
from support.projects import Repo

RATE = Metric("throughput", "ops/s", "higher")


class Commits:
    """Commits "0", "1" and so on. Their gate is undecided within its noise of the threshold.

    Like a gate that stops early, it calls an improvement `unchanged`.
    """

    def __init__(self, length, planted, *, noise=0.0, broken=(), seed=0, metric=TIME):
        self.ends, self.asked = ("0", str(length)), []
        self.planted, self.noise, self.broken = planted, noise, set(map(str, broken))
        self.random, self.metric = random.Random(seed), metric

    def line(self, oldest, newest):
        return list(map(str, range(int(oldest), int(newest) + 1)))

    def merged_branches(self, parent, commit):
        return []

    def level(self, commit):
        return sum(math.log1p(size) for at, size in self.planted.items() if at <= int(commit))

    def measure(self, base, head, threshold):
        self.asked.append((base, head, threshold))
        if {base, head} & self.broken:
            return "it does not build"
        truth, threshold = self.level(head) - self.level(base), threshold or 0.02
        excess = self.metric.harm(truth) - math.log1p(threshold)
        verdict = Verdict.REGRESSED if excess > 0 else Verdict.UNCHANGED
        verdict = Verdict.INCONCLUSIVE if abs(excess) < self.noise else verdict
        change = math.expm1(truth + self.random.uniform(-self.noise, self.noise))
        return CaseVerdict("a", "", self.metric, verdict, change=change, threshold=threshold)

    def search(self, suspects=()):
        forward = self.measure(*self.ends, None)
        whole = culprits.check_for_improvement(self.ends, forward, self.measure)
        return culprits.find_culprits(self, self.ends, whole, self.measure, suspects)

    def culprits(self, suspects=()):
        return [list(map(int, step.commits)) for step in self.search(suspects).steps]


@given(
    st.dictionaries(st.integers(1, 60), st.floats(0.05, 0.5), min_size=1, max_size=3),
    st.integers(0, 1000),
)
def test_each_slowdown_is_found_through_noise_and_nothing_else(planted, seed):
    found = Commits(60, planted, noise=0.005, seed=seed).culprits()
    assert found == [[at] for at in sorted(planted)]


def test_one_culprit_among_a_thousand_takes_a_dozen_gates_and_the_last_proves_it():
    commits = Commits(1000, {617: 0.1})
    assert commits.culprits() == [[617]]
    assert len(commits.asked) <= 12 and commits.asked[-1] == ("616", "617", None)


def test_a_suspect_is_tried_first():
    commits = Commits(1000, {617: 0.1})
    assert commits.culprits(suspects={"617"}) == [[617]] and len(commits.asked) == 4


@pytest.mark.parametrize(
    ("metric", "size", "verdict"),
    [(TIME, -0.3, "improved"), (RATE, 9, "improved"), (RATE, -0.99, "regressed")],
)
def test_a_change_is_found_in_either_direction(metric, size, verdict):
    (step,) = Commits(20, {7: size}, metric=metric).search().steps
    assert (step.commits, step.verdict.verdict) == (["7"], verdict)
    assert step.verdict.change == pytest.approx(size)


def test_a_stretch_that_does_not_build_is_stepped_over():
    found = Commits(60, {50: 0.1}, broken=range(22, 38)).search()
    assert [step.commits for step in found.steps] == [["50"]]
    assert found.skipped == {"30": "it does not build"}


def test_a_culprit_that_does_not_build_is_named_with_its_stretch():
    assert Commits(60, {30: 0.1}, broken=range(28, 33)).culprits() == [[*range(28, 34)]]


def test_a_range_that_hardly_builds_is_given_up():
    commits = Commits(1000, {617: 0.1}, broken=range(1, 1000))
    assert commits.culprits() == [[*range(1, 1001)]] and len(commits.asked) < 20


def test_a_change_that_came_bit_by_bit_has_no_culprit_and_is_given_up():
    commits = Commits(200, dict.fromkeys(range(1, 201), 0.005))
    assert commits.culprits() == [] and len(commits.asked) < 40


def test_a_step_is_found_behind_a_gradual_change_and_is_not_taken_for_all_of_it():
    found = Commits(40, dict.fromkeys(range(1, 21), 0.005) | {30: 0.1}).search()
    assert [step.commits for step in found.steps] == [["30"]] and not found.is_complete


def test_one_wrong_verdict_blames_no_harmless_commit_and_hides_no_culprit():
    class Misled(Commits):
        def measure(self, base, head, threshold):
            is_first_step = len(self.asked) == 1
            return super().measure(base, self.ends[1] if is_first_step else head, threshold)

    assert Misled(60, {50: 0.1}).culprits() == [[50]]


def test_a_line_of_commits_leaves_first_parents_that_lack_its_start(tmp_path):
    repo = Repo(tmp_path / "repo", {"first": ""})
    repo.git("checkout", "-b", "side")
    start, tip = repo.commit({"start": ""}), repo.commit({"tip": ""})
    repo.git("checkout", "main")
    on_main = repo.commit({"main": ""})
    repo.git("merge", "--no-ff", "side", "--message", "Merge")
    graph = CommitGraph(Repository(repo.folder))
    merge = graph.repository.commit("main")
    assert graph.line(repo.first, merge) == [repo.first, on_main, merge]
    assert graph.line(start, merge) == [start, tip, merge]
    assert graph.merged_branches(on_main, merge) == [(repo.first, tip)]
    assert graph.merged_branches(start, tip) == []
