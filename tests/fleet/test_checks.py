"""`check` on simulated nodes, with the real coordinator and database."""

import random
from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest

from benchfleet.agent.errors import BadInput, Forbidden, NothingToCompare
from benchfleet.agent.parts.messages import LinkRequest
from benchfleet.kernels.parts import pairings
from benchfleet.orchestrator.fleet.decisions import decide
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import ResultQuery
from benchfleet.orchestrator.model.orders import NewCheck
from benchfleet.orchestrator.model.runs import Meeting, OpenJob
from benchfleet.orchestrator.store.database import Database
from support.in_process import as_json, benchfleet
from support.simulated_parts import CheckedFleet
from support.simulation import steps

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
QUICK = {"parts": ("memory",)}


def faults(found):
    return {(row.node, row.part, row.basis) for row in found.findings if row.verdict == "faulty"}


def verdicts(found):
    return {node: summary.verdict for node, summary in found.nodes.items()}


@pytest.fixture
def four(database):
    return CheckedFleet(database, "abcd")


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{tmp_path}/lab.db")
    with Database(url) as opened:
        yield opened


@pytest.mark.parametrize("members", range(1, 12))
def test_every_two_members_meet_once(members):
    met = [
        (member, other)
        for number in range(pairings.rounds_for(members))
        for member in range(members)
        if (other := pairings.partner(member, number, members)) is not None
        if pairings.partner(other, number, members) == member < other
    ]
    assert sorted(met) == list(combinations(range(members), 2))


def test_healthy_nodes_pass_and_all_pairs_meet_in_one_round_fewer_than_the_nodes(four):
    run = four.lab.runs.submit(NewCheck()).id
    steps(four.coordinator, 1 + 3 + 1)
    assert four.lab.runs.get(run).state == "done"
    found = four.lab.checks.of_run(run)
    assert found.passed and {row.verdict for row in found.findings} == {"ok"}
    links = [asked for asked in four.nodes["b"].asked if isinstance(asked, LinkRequest)]
    assert sorted((link.partner, link.listens) for link in links) == [
        ("a", False),
        ("c", True),
        ("d", True),
    ]
    assert len({link.secret for link in links}) == 3
    stored = four.lab.results.find(ResultQuery(patterns=("link/a/send", "core/3/clock"))).rows
    assert len(stored) == 3 + 4 and all(row.in_history for row in stored)


def test_each_fault_is_named_by_its_node_and_part(four):
    four.nodes["a"].costs = {"core/2/clock": 1.1}
    four.nodes["b"].costs = {"memory/0/bandwidth": 1.33, "disk": 3}
    four.nodes["c"].wrong = ("core/1/answers",)
    four.nodes["d"].costs = {"memory/0/size": 8 / 7, "cooling": 1.5}
    found = four.check(soak=60)
    assert {(node, part) for node, part, _ in faults(found)} == {
        ("a", "core 2"),
        *(("b", part) for part in ("memory 0", "disk")),
        ("c", "core 1"),
        *(("d", part) for part in ("memory 0", "cooling")),
    }
    status = four.lab.nodes.status()
    assert "b has a fault in memory 0: its bandwidth" in " ".join(
        one.found for one in status.problems
    )
    lag = status.nodes[1].slower_than_twins
    assert (lag.suite, lag.slowdown) == ("disk", pytest.approx(2, rel=0.05))


def test_a_slow_node_is_told_from_a_slow_link(four):
    for _ in range(3):
        four.check(parts=("links",))  # By its past, each link to a slow node is slow too.
    four.nodes["a"].costs = {"network": 2}
    assert {fault[:2] for fault in faults(four.check(parts=("links",)))} == {("a", "network")}
    four.nodes["a"].costs = {"link/c": 2}
    found = {fault[:2] for fault in faults(four.check(parts=("links",)))}
    assert found == {("a", "link to c"), ("c", "link to a")}


def test_a_passing_slowness_is_cleared_by_another_look(four):
    four.nodes["b"].costs, four.nodes["b"].passing = {"memory/0/bandwidth": 2}, 1
    assert four.check().passed
    assert [asked.kinds for asked in four.nodes["b"].asked[4:]] == [["memory"]]


def test_a_lone_node_is_judged_by_its_past_which_takes_in_no_fault(sqlite):
    fleet = CheckedFleet(sqlite, "a")
    first = fleet.check(**QUICK)
    assert isinstance(first.error, NothingToCompare) and verdicts(first) == {"a": "unknown"}
    assert fleet.check(**QUICK).findings[0].basis == "past"
    fleet.nodes["a"].costs = {"memory/0/bandwidth": 1.5}
    for _ in range(5):
        assert faults(fleet.check(**QUICK)) == {("a", "memory 0", "past")}
    fleet.check(parts=("disk",))
    fleet.nodes["a"].doubt = "it was busy"
    assert verdicts(fleet.check(**QUICK)) == {"a": "unknown"}
    assert as_json("nodes")[0]["check"]["verdict"] == "faulty"  # Nothing has cleared it.
    fleet.nodes["a"].doubt = None
    fleet.check(**QUICK, accept=True)
    assert fleet.check(**QUICK).passed and as_json("nodes")[0]["check"]["verdict"] != "faulty"


def test_a_slower_uplink_is_found_by_its_links_past(four):
    four.check(parts=("links",))
    for name in "ab":
        four.nodes[name].costs = {"link/c": 5, "link/d": 5}
    found = faults(four.check(parts=("links",)))
    assert len(found) == 8 and ("a", "link to d", "past") in found


def test_a_fault_stands_until_its_own_part_is_cleared_or_its_run_is_deleted(four):
    def standing():
        return {node: summary.faults for node, summary in four.lab.checks.latest().items()}

    four.nodes["b"].wrong, four.nodes["a"].costs = ("core/1/answers",), {"link/c": 3}
    soaking = four.lab.runs.submit(NewCheck(soak=600)).id
    four.check(parts=("disk",))
    assert ("b", "core 1", "reference") in faults(four.finish(soaking)) and standing()["b"]
    four.check(parts=("links",), selector="node!=c")
    assert standing()["a"][0].startswith("link to c")
    four.lab.imports.delete_runs([soaking])
    assert not standing()["b"]


def test_a_wrong_answer_counts_though_its_check_is_cancelled(four):
    four.nodes["b"].wrong = ("core/1/answers",)
    run = four.lab.runs.submit(NewCheck()).id
    steps(four.coordinator, 2)
    four.lab.runs.cancel(run)
    assert four.lab.checks.of_run(run).is_faulty and four.lab.checks.latest()["b"].faults


def test_a_difference_that_was_accepted_is_no_fault_until_it_grows(four):
    four.nodes["a"].costs = {"memory/0/size": 2}
    assert faults(four.check(**QUICK)) == {("a", "memory 0", "twins")}
    four.check(**QUICK, accept=True, selector="node=a")
    assert four.check(**QUICK).passed
    four.nodes["a"].costs = {"memory/0/size": 4}
    assert faults(four.check(**QUICK)) == {("a", "memory 0", "past")}


def test_a_missing_memory_node_is_a_fault_and_a_broken_test_no_pass(four):
    four.nodes["a"].costs, four.nodes["b"].failing = {"memory/count": 2}, ("disk/read",)
    found = four.check(parts=("memory", "disk"))
    assert faults(found) == {("a", "memory", "twins")} and "disk on b failed" in str(found.error)
    assert "b could not test its disk" in str(four.lab.nodes.status().problems)


def test_a_busy_node_is_unknown_unless_its_answers_are_wrong(four):
    for name in "ab":
        four.nodes[name].doubt, four.nodes[name].costs = "it was busy", {"core/0": 2}
    four.nodes["b"].wrong = ("memory/0/patterns",)
    found = four.check()
    assert faults(found) == {("b", "memory 0", "reference")}
    assert verdicts(found)["a"] == "unknown"


def test_a_saved_report_is_a_specification(sqlite, tmp_path):
    fleet = CheckedFleet(sqlite, "ab")
    good = benchfleet("check", "--run", fleet.check().run, "--format=json").stdout
    (file := tmp_path / "good.json").write_text(good, encoding="utf-16")
    for node in fleet.nodes.values():
        node.costs = {"memory/0/latency": 2}
    order = fleet.lab.measuring.order_check(NewCheck(**QUICK), file)
    found = fleet.finish(fleet.lab.runs.submit(order).id)
    assert faults(found) == {(name, "memory 0", "specification") for name in "ab"}
    shown = benchfleet("check", "--run", found.run, "--format=json", status=1).stdout
    for text, error in (
        (shown, "memory 0 of a is faulty"),
        ("{}", "not the report"),
        ("[]", "no figures"),
    ):
        file.write_text(text)
        assert error in benchfleet("check", "--spec", file, status=2).stderr


def test_only_a_second_fault_drains_and_never_over_a_tenth(sqlite):
    fleet = CheckedFleet(sqlite, [f"n{number:02}" for number in range(21)])
    for name in ("n03", "n07", "n09"):
        fleet.nodes[name].costs = {"memory/0/bandwidth": 1.6}

    def drained():
        return [node.name for node in fleet.lab.nodes.every() if node.mode == NodeMode.DRAINED]

    fleet.check(**QUICK, drain=True)
    fleet.check(**QUICK)
    assert not drained()
    for _ in range(2):
        found = fleet.check(**QUICK, drain=True)
        assert drained() == ["n03", "n07"] and "not drained" in found.nodes["n09"].action
    assert "n03 was drained for a fault in memory 0" in benchfleet("doctor").stdout
    assert (
        max(map(len, benchfleet("check", "--run", found.run, status=1).stdout.splitlines())) < 120
    )
    fleet.nodes["n03"].costs = {}
    assert verdicts(fleet.check(**QUICK, selector="node=n03")) == {"n03": "ok"}
    fleet.lab.nodes.set_mode(["n03"], NodeMode.ACTIVE)
    fleet.check(**QUICK, drain=True)
    assert drained() == ["n07", "n09"]


def test_a_node_that_leaves_holds_up_no_other_and_is_not_passed(four):
    run = four.lab.runs.submit(NewCheck(offline_wait=0)).id
    steps(four.coordinator, 2)
    four.cluster.leave("c")
    found = four.finish(run)
    assert not (found.passed or faults(found)) and verdicts(found)["c"] == "unknown"
    missed = [row for row in found.findings if row.part == "link to c" and row.verdict != "ok"]
    assert len(missed) >= 2 and "c was not there" in missed[0].reason


@pytest.mark.parametrize("seed", range(20))
def test_meetings_of_several_runs_share_no_node_and_all_end(seed):
    chance, names = random.Random(seed), list("abcdefg")
    due, running = {}, {}  # By run and node: the meetings to come; and by node, its job.
    for run in range(3):
        chosen = chance.sample(names, chance.randint(2, 7))
        for place, node in enumerate(chosen):
            rounds = range(pairings.rounds_for(len(chosen)))
            met = ((number, pairings.partner(place, number, len(chosen))) for number in rounds)
            due[run, node] = [Meeting(1 + n, (chosen[at],)) for n, at in met if at is not None]
    served = {key: NOON + timedelta(seconds=chance.random()) for key in due}
    for step in range(1, 300):
        jobs = [
            OpenJob(number, *key, True, served[key], meeting=left[0])
            for number, (key, left) in enumerate(due.items())
            if left
        ]
        for job in decide(jobs, names, running, {}, NOON).start:
            assert job.has_company and running.setdefault(job.node, job) is job
        assert running or not jobs
        for node in chance.sample(sorted(running), min(2, len(running))):
            key = running.pop(node).run, node
            due[key], served[key] = due[key][1:], NOON + timedelta(seconds=step)
    assert not any(due.values())


def test_a_schedule_can_check(sqlite):
    fleet = CheckedFleet(sqlite, "ab")
    adding = "schedule", "add", "health", "--cron=@daily"
    assert "need --check" in benchfleet(*adding, "--drain", status=2).stderr
    assert "not both" in benchfleet(*adding, "--check", "unary", status=2).stderr
    benchfleet(*adding, "--check", "--drain", "--part=memory", "--on=node=b")
    (queued,) = as_json("schedule", "run", "health", "--no-wait")
    assert list(fleet.finish(queued["id"]).nodes) == ["b"]
    assert "Verdict on b" in benchfleet("runs", "follow", queued["id"], status=4).stdout


def test_bad_requests_are_refused(four):
    for bad in ({"parts": ("gpu",)}, {"soak": 1}, {"disk": "relative"}):
        with pytest.raises(BadInput):
            four.lab.runs.submit(NewCheck(**bad))
    with pytest.raises(Forbidden):
        four.lab.seen_by(Caller("token ci", Scope.RUN)).runs.submit(NewCheck(drain=True))
