"""Projects on a fleet: the real coordinator and the real tasks, without Ray between them."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import schedules
from benchfleet.orchestrator.fleet.cluster import Lost
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.verdicts import GateSettings
from benchfleet.orchestrator.services.run_requests import of_sources
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store import results, runs
from support.in_process import RealNode
from support.marks import sqlite_only_in_full
from support.projects import fixed
from support.simulation import SimulatedCluster, coordinator_of, finish, lab_of, read, steps, submit


class Fallible(RealNode):
    def answer(self, task, *arguments):
        try:
            return super().answer(task, *arguments)
        except Exception as error:
            return Lost(str(error))


@pytest.fixture
def coordinator(database, tmp_path):
    def node(name, rack, allowed):
        settings = NodeSettings(name, {"rack": rack}, cache=str(tmp_path / name))
        return Fallible(replace(settings, allow_projects=allowed))

    fleet = {"a": node("a", "1", False), "b": node("b", "1", True), "c": node("c", "2", True)}
    made = coordinator_of(database, SimulatedCluster(**fleet))
    steps(made, 2)
    return made


def queue_gate(database, project, *on):
    checkout = Checkout(project.folder)
    sides, settings = checkout.fork_and_head("main", None), GateSettings(on=on)
    return submit(
        database,
        of_sources(Gate, GateOptions(), checkout.upload(lab_of(database), sides), gate=settings),
    )


@sqlite_only_in_full
def test_a_gate_takes_one_willing_node_for_each_selector(database, coordinator, repo, tmp_path):
    project = repo(fixed(a=1))
    project.write(fixed(a=2))
    run = queue_gate(database, project, "rack=1", "rack=2")
    steps(coordinator, 2)
    shutil.rmtree(tmp_path / "c/builds")  # The sources are then sent again.
    found = lab_of(database).gates.judge(finish(database, coordinator, run).id)
    verdicts = [(case.node, case.verdict) for case in found.cases]
    assert verdicts == [("b", "regressed"), ("c", "regressed")]
    refused = finish(database, coordinator, queue_gate(database, project, "node=a"))
    assert refused.state == "failed" and "--allow-projects" in refused.reason


def test_a_gate_whose_command_is_gone_is_cancelled(database, repo):
    run = queue_gate(database, repo(fixed(a=1)))
    with database.writing() as transaction:
        runs.end_abandoned(transaction)
    assert read(database, runs.get, run).state == "cancelled"


@sqlite_only_in_full
def test_a_schedule_follows_a_branch(database, database_url, coordinator, repo):
    project = repo(fixed(a=1))
    add = ("schedule", "add", "--db", database_url, "--cron", "@daily", "--on", "node=b")
    project.run(*add, "good", "--repository", project.folder.as_uri(), "--branch", "main")
    project.run(*add, "typo", "--repository", project.folder.as_uri(), "--branch", "mian")
    latest = project.commit(fixed(a=3))
    schedules.fire_due(database, jobs.load, datetime(2100, 1, 1, tzinfo=UTC))
    steps(coordinator, 2)
    lab_of(database).serving.fetch_waiting()
    assert finish(database, coordinator, 1).project == "demo"
    (found,) = read(database, results.find)
    assert (found.revision, found.value, found.in_history) == (latest, 3, True)
    assert "mian" in read(database, runs.get, 2).reason


def test_a_url_with_a_password_is_not_stored():
    with pytest.raises(BadInput, match="credential helper"):
        jobs.BranchRun(repository="https://me:hush@example.invalid/x.git").check()
