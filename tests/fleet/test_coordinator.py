"""The real coordinator and database, on simulated nodes."""

import json
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from sqlalchemy import text

from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import Noise, Status
from benchfleet.orchestrator.analysis.precision import FEWEST_REPLICATES
from benchfleet.orchestrator.fleet import coordinator, decisions
from benchfleet.orchestrator.fleet.decisions import decide, postponed_until
from benchfleet.orchestrator.jobs import Gate, KernelRun, kernel_run
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.options import Profile
from benchfleet.orchestrator.model.orders import NewRun
from benchfleet.orchestrator.model.runs import OpenJob, RunState, Source
from benchfleet.orchestrator.model.verdicts import GateSettings
from benchfleet.orchestrator.services.following import follow
from benchfleet.orchestrator.store import jobs, leases, nodes, results, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable
from support import needs
from support.simulation import (
    NEON,
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    lab_of,
    machine,
    read,
    steps,
    submit,
)

ABS, NEG = "unary/abs/f32/3840", "unary/neg/f32/3840"
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


class Fleet:
    def __init__(self, database, **members):
        self.database, self.cluster = database, SimulatedCluster(**members)
        self.lab = lab_of(database)
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "test", 3600)
        self.restart()

    def restart(self):
        self.coordinator = coordinator_of(self.database, self.cluster)
        self.step(2)

    def step(self, count=1):
        steps(self.coordinator, count)

    def submit(self, *patterns, **fields):
        return submit(self.database, KernelRun(patterns=patterns or (ABS,), **fields))

    def run(self, *patterns, **fields):
        return self.finish(self.submit(*patterns, **fields))

    def finish(self, run):
        return finish(self.database, self.coordinator, run)

    def job(self, run):
        return read(self.database, runs.get, run).jobs[0]

    def set_mode(self, name, mode):
        with self.database.writing() as transaction:
            nodes.set_mode(transaction, name, mode)

    def sample_counts(self, run):
        found = read(self.database, results.find, run=run)
        return [len(read(self.database, results.samples, result.id)) for result in found]


@pytest.fixture
def fleet(database):
    return Fleet(
        database, a=SimulatedNode(), b=SimulatedNode(), c=SimulatedNode(machine("Arm", NEON))
    )


def names(run):
    return [job.node for job in run.jobs]


def test_a_run_goes_to_every_matching_node_or_one_of_each_cpu(fleet):
    assert names(fleet.run()) == ["a", "b", "c"]
    assert names(fleet.run(selector="avx2")) == ["a", "b"]
    assert names(fleet.run(one_per_cpu=True)) == ["a", "c"]
    fleet.cluster.leave("a")
    assert names(fleet.run(one_per_cpu=True)) == ["b", "c"]


def test_a_queued_run_that_matches_nothing_ends_with_the_reason(fleet):
    run = fleet.run(selector="sve")
    assert run.state == RunState.FAILED and "sve" in run.reason
    with pytest.raises(BadInput, match="sve"):
        fleet.lab.runs.submit(NewRun(selector="sve"))


def test_each_case_gets_its_fewest_replicates_in_changing_order_and_short_rounds(fleet):
    long_case = "bandwidth/read/1GiB"
    run = fleet.run("unary", long_case, selector="node=a", time_limit=0)
    asked = fleet.cluster.nodes["a"].asked
    counts = Counter(case for cases in asked for case in cases)
    assert (counts.pop(long_case), set(counts.values())) == (3, {5}) and len(counts) > 60
    assert all(len(set(cases)) == len(cases) <= 60 for cases in asked)
    assert len(set(asked)) == len(asked) == run.jobs[0].rounds_total


def test_cases_for_which_a_round_had_no_time_go_first_in_the_next(fleet):
    fleet.cluster.nodes["a"].most_in_a_round = 1
    run = fleet.submit(ABS, NEG, selector="node=a")
    fleet.step()
    assert fleet.job(run).progress == "round 1 of 5"
    fleet.step(2)
    assert fleet.job(run).progress == "round 3 of 10"
    assert sorted(fleet.cluster.nodes["a"].asked) == [(ABS,), (NEG,)]
    fleet.finish(run)
    assert fleet.sample_counts(run) == [FEWEST_REPLICATES] * 2


def test_a_case_that_is_skipped_after_its_first_round_keeps_its_value_and_ends(fleet):
    run = fleet.submit(selector="node=a")
    fleet.step(2)
    fleet.cluster.nodes["a"].statuses = {ABS: Status.SKIPPED}
    assert fleet.finish(run).jobs[0].rounds_done == FEWEST_REPLICATES
    assert fleet.sample_counts(run) == [1]


def test_a_job_that_version_0_2_0_left_half_done_gets_the_rounds_that_it_lacks(fleet):
    run = fleet.submit(ABS, NEG, selector="node=a")
    fleet.step(3)
    with fleet.database.writing() as transaction:
        plan = json.dumps({"cases": [ABS, NEG], "rounds": [[0, 1]] * 5})
        transaction.execute(text(f"UPDATE jobs SET plan = '{plan}'"))
    fleet.restart()
    assert fleet.finish(run).state == RunState.DONE
    assert fleet.sample_counts(run) == [FEWEST_REPLICATES] * 2


def test_hybrid_and_numa_machines_get_their_own_cases():
    hybrid = KernelRun(patterns=(ABS,)).cases({"performance": 4, "efficiency": 4}, numa_nodes=1)
    assert set(map(str, hybrid)) == {ABS, f"{ABS}/core=efficiency"}
    numa = KernelRun(profile=Profile.FULL).cases({"performance": 4}, numa_nodes=2)
    assert "bandwidth/read/256MiB/memory=remote" in map(str, numa)


def test_a_broken_case_is_not_tried_again(fleet):
    fleet.cluster.nodes["a"].statuses = {NEG: Status.FAILED}
    fleet.run(ABS, NEG, selector="node=a")
    assert [sorted(cases) for cases in fleet.cluster.nodes["a"].asked] == [[ABS, NEG]] + [[ABS]] * 4


def test_a_lost_round_is_run_again_when_the_node_returns(fleet):
    run = fleet.submit(selector="node=a")
    fleet.step(2)
    fleet.cluster.leave("a")
    fleet.step(2)
    assert "offline" in fleet.job(run).reason
    fleet.cluster.join("a")
    assert fleet.finish(run).state == RunState.DONE
    assert fleet.sample_counts(run) == [FEWEST_REPLICATES]


def test_a_new_coordinator_goes_on_from_the_database(fleet):
    run = fleet.submit()
    fleet.step(3)
    fleet.restart()
    assert fleet.finish(run).state == RunState.DONE
    assert fleet.sample_counts(run) == [FEWEST_REPLICATES] * 3


def test_a_finished_round_waits_for_the_database(fleet, monkeypatch):
    run = fleet.submit(selector="node=a")
    fleet.step()

    def away():
        raise DatabaseUnavailable("away")

    with monkeypatch.context() as patch, pytest.raises(DatabaseUnavailable):
        patch.setattr(fleet.database, "writing", away)
        fleet.step()
    fleet.finish(run)
    assert len(fleet.cluster.nodes["a"].asked) == FEWEST_REPLICATES


def test_an_offline_node_is_waited_for_only_so_long_and_a_retry_takes_just_it(fleet):
    fleet.cluster.leave("b")
    run = fleet.run(offline_wait=0)
    assert (run.state, run.reason) == (RunState.FAILED, "b: the node was offline for 0 s")
    assert fleet.sample_counts(run.id) == [FEWEST_REPLICATES] * 2
    fleet.cluster.join("b")
    fleet.step(2)
    assert names(fleet.finish(fleet.lab.measuring.retry(run.id, watch=None).id)) == ["b"]


def test_a_node_that_never_answers_fails_its_job_in_the_end(fleet, monkeypatch):
    monkeypatch.setattr(kernel_run, "longest_round", lambda request: -1)
    fleet.cluster.nodes["a"].held = True
    assert "stopped answering" in fleet.run(selector="node=a").reason
    assert len(fleet.cluster.cancelled) == jobs.MAX_LOSSES


def test_cancelling_stops_the_round_in_flight_and_keeps_the_finished(fleet):
    run = fleet.submit(selector="node=a")
    fleet.step(3)
    fleet.cluster.nodes["a"].held = True
    assert fleet.lab.runs.cancel(run) and not fleet.lab.runs.cancel(run)
    fleet.step()
    assert (len(fleet.cluster.cancelled), fleet.sample_counts(run)) == (1, [2])


def test_a_drained_node_finishes_its_job_and_a_retired_one_does_not(fleet):
    run = fleet.submit(selector="avx2")
    fleet.step(2)
    fleet.set_mode("a", NodeMode.DRAINED)
    fleet.set_mode("b", NodeMode.RETIRED)
    assert [job.state for job in fleet.finish(run).jobs] == [RunState.DONE, RunState.FAILED]
    assert names(fleet.run()) == ["c"]
    assert "drained" in fleet.run(selector="node=a").reason
    fleet.set_mode("a", NodeMode.ACTIVE)
    assert names(fleet.run()) == ["a", "c"]


def test_urgent_work_goes_between_two_rounds_of_scheduled_work(fleet):
    nightly = submit(
        fleet.database, KernelRun(patterns=(ABS,), selector="node=a"), schedule="nightly"
    )
    fleet.step(2)
    submit(fleet.database, KernelRun(patterns=(NEG,), selector="node=a"))
    fleet.finish(nightly)
    order = [cases[0] for cases in fleet.cluster.nodes["a"].asked]
    assert order == [ABS] * 2 + [NEG] * 5 + [ABS] * 3


def test_a_gate_is_more_urgent_than_a_run_started_by_hand(fleet, monkeypatch):
    decided, source = mock.Mock(wraps=decide), Source("snapshot", "")
    monkeypatch.setattr(coordinator, "decide", decided)
    for request in (
        KernelRun(patterns=(ABS,)),
        Gate(sources=(source, source), gate=GateSettings()),
    ):
        run = submit(fleet.database, request)
        with fleet.database.writing() as transaction:
            runs.add_jobs(transaction, run, [nodes.get(transaction, "a")])
    fleet.step()
    by_hand, gate = sorted(decided.call_args.args[0], key=lambda job: job.id)
    assert gate.priority_delay < by_hand.priority_delay


def test_endless_gates_do_not_starve_scheduled_work():
    nightly, turns = OpenJob(1, 1, "a", True, NOON, priority_delay=900), []
    for minute in range(60):
        moment = NOON + timedelta(minutes=minute)
        gate = OpenJob(2 + minute, 2 + minute, "a", False, moment)
        (chosen,) = decide([nightly, gate], {"a"}, (), {}, moment).start
        if chosen is nightly:
            nightly = replace(nightly, served_at=moment)
            turns.append(minute)
    assert turns == [15, 30, 45]


def test_an_unusually_busy_node_is_postponed_and_in_the_end_measured_as_doubtful(
    fleet, monkeypatch
):
    for _ in range(4):
        fleet.run(selector="node=a")
    fleet.cluster.nodes["a"].noise = Noise(load=0.8)
    run = fleet.submit(selector="node=a")
    fleet.step(3)
    assert "postponed: other processes made a load of 80%" in fleet.job(run).reason
    assert fleet.job(run).rounds_done == 0
    monkeypatch.setattr(decisions, "LONGEST_POSTPONEMENT", timedelta(0))
    with fleet.database.writing() as transaction:
        transaction.execute(text("UPDATE jobs SET not_before = NULL"))
    fleet.finish(run)
    assert "80%" in read(fleet.database, results.find, run=run)[0].warning


def test_work_is_postponed_for_ten_minutes_at_most():
    moment, since = NOON, None
    while until := postponed_until(since, moment):
        moment, since = until, NOON
    assert moment == NOON + timedelta(minutes=10)


def test_a_steady_slowdown_and_ordinary_noise_are_neither_postponed_nor_marked(fleet):
    node = fleet.cluster.nodes["a"]
    node.noise = Noise(load=0.3, steal=0.2, jitter=0.3)
    for _ in range(3):
        fleet.run(selector="node=a")
    node.seconds *= 3
    (result,) = read(fleet.database, results.find, run=fleet.run(selector="node=a").id)
    assert (result.warning, result.value) == (None, node.seconds)


def test_the_documented_roles_can_do_their_work_and_no_more(postgres_server):
    page = (needs.REPOSITORY / "docs/lab.md").read_text()
    as_superuser, as_owner = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    for statement in as_superuser.split(";")[:-1]:
        postgres_server.execute(statement)

    def opened(role):
        return Database(f"postgresql://{role}@/benchfleet?host={postgres_server.folder}")

    def queue_as(database):
        return lab_of(database).runs.submit(NewRun(patterns=(ABS,))).id

    with opened("benchfleet") as owner:
        fleet = Fleet(owner, a=SimulatedNode())
        with owner.writing() as transaction:
            transaction.execute(text(as_owner))
        with opened("benchfleet_reader") as reader:
            fleet.finish(run := queue_as(owner))
            assert follow(lab_of(reader), run, lambda _: None).state == RunState.DONE
            assert lab_of(reader).nodes.status().nodes
            with pytest.raises(Exception, match="permission denied"):
                queue_as(reader)


def test_a_job_that_cannot_be_handled_stops_no_other(fleet):
    run = fleet.submit()
    fleet.step()
    with fleet.database.writing() as transaction:
        plan = '{"cases": ["unary/gone/f32/1"]}'
        transaction.execute(text(f"UPDATE jobs SET plan = '{plan}' WHERE id = 1"))
    assert [job.state for job in fleet.finish(run).jobs] == ["failed", "done", "done"]
    with pytest.raises(BadInput, match="one_per_cpu"):
        fleet.submit(one_per_cpu=None)


def test_a_new_coordinator_gives_nodes_time_to_come_back(fleet):
    run = fleet.submit(selector="node=a", offline_wait=0)
    fleet.cluster.leave("a")
    fleet.coordinator = coordinator_of(fleet.database, fleet.cluster, grace=3600)
    fleet.step(4)
    fleet.cluster.join("a")
    assert fleet.finish(run).state == RunState.DONE
