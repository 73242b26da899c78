"""The Runs page's forms and links, under Streamlit's AppTest."""

from dataclasses import replace

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchfleet.agent.measure.messages import Status
from benchfleet.dashboard import actions
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.orders import NewSchedule
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.services.explanations import Allowance
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database
from support.in_process import as_json, benchfleet
from support.projects import Repo, fixed
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    lab_of,
    machine,
    steps,
    submit,
)

URL, CASE = "https://forge.invalid/codec.git", "unary/sigmoid/f32/3840"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(actions, "DOUBLE_CLICK_SECONDS", 0)
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{tmp_path}/lab.db")
    with Database(url) as opened:
        yield opened
    st.cache_resource.clear()


@pytest.fixture
def fleet(database):
    with database.writing() as transaction:
        leases.take(transaction, leases.FLEET, "made up", 3600)
        nodes.register(transaction, "a", machine())
        nodes.join_fleet(transaction, "a", {}, allow_projects=True)
    return lab_of(database)


def page(**query):
    app = AppTest.from_string("from benchfleet.dashboard import frame; frame.draw('runs')")
    app.query_params.update(query)
    return ran(app)


def ran(step):
    app = step.run(timeout=120)
    assert not app.exception, app.exception
    return app


def press(app, label, **typed):
    for name, text in typed.items():
        app.text_input(key=f"form:{name}").input(text)
    return ran(next(button for button in app.button if button.label == label).click())


def markup(app):
    return "".join(element.proto.body for element in app.get("html"))


@pytest.mark.parametrize(
    ("query", "typed", "message"),
    [
        ({}, {"branch": "stable"}, "needs a repository"),
        ({"profile": "full"}, {"cases": "matmul", "limit": "2m"}, "not both"),
        ({"profile": "quick"}, {"url": URL}, "not both"),
    ],
)
def test_neither_form_drops_a_field(fleet, query, typed, message):
    for view, button in (({"show": "new run"}, "Start now"), ({"add": "1", "name": "n"}, "Add")):
        app = press(page(**{"show": "schedules"} | view | query), button, **typed)
        assert message in app.error[0].value
        assert all(app.text_input(key=f"form:{name}").value == typed[name] for name in typed)
    assert (fleet.runs.recent(1), fleet.schedules.every()) == ([], [])


def test_a_run_that_becomes_a_schedule_keeps_its_fields_and_its_url_out_of_the_address(fleet):
    typed = {"url": URL, "branch": "stable", "on": "node=a", "precision": "5%", "limit": "2m"}
    app = press(page(show="new run"), "Schedule…", **typed)
    assert URL not in str(app.query_params)
    app = press(app, "Preview", name="nightly", cron="0 3 * * 1", zone="Asia/Tokyo")
    assert app.markdown[0].value.count("Mon ") == 3
    press(app, "Add")
    (added,) = as_json("schedule")
    assert (added["cron"], added["timezone"]) == ("0 3 * * 1", "Asia/Tokyo")
    assert added["what"] == f"{URL} stable, on node=a"
    request = fleet.schedules.every()[0].request
    assert (request["precision"], request["time_limit"]) == (0.05, 120)


def test_a_link_with_a_branch_shows_it_even_without_a_fleet(database):
    assert "needs a repository" in page(show="new run", branch="stable").error[0].value


def test_a_schedule_links_to_its_last_run_and_says_when_nothing_would_fire_it(database):
    lab_of(database).schedules.add(NewSchedule("nightly", "@daily"))
    for _ in range(2):
        submit(database, KernelRun(), schedule="nightly")
    app = page(show="schedules")
    assert 'href="runs?run=2"' in markup(app) and "No schedule fires" in app.warning[0].value


def test_a_done_run_says_what_it_did_not_measure_as_the_command_does(database, tmp_path):
    project = Repo(tmp_path / "project", fixed(parse=1))
    said = project.run("run", "fixed/parse", "fixed/prase", status=2).stderr
    assert "no case matches fixed/prase" in said
    assert "no case matches fixed/prase" in page(run="1").error[0].value.replace("\\", "")
    cluster = SimulatedCluster(a=SimulatedNode(), b=SimulatedNode(statuses={CASE: Status.WRONG}))
    steps(coordinator := coordinator_of(database, cluster), 2)
    finish(database, coordinator, submit(database, KernelRun(patterns=(CASE,))))
    assert "1 of 2 cases broke" in page(run="2", node="a").error[0].value


def test_every_run_can_be_reached(database):
    with database.writing() as transaction:
        for _ in range(52):
            runs.end(transaction, runs.submit(transaction, KernelRun().submission()), RunState.DONE)
    latest, older = markup(page()), markup(page(before="3"))
    assert 'run=3"' in latest and 'run=2"' not in latest and "runs?before=3" in latest
    assert 'run=2"' in older and 'run=3"' not in older and "before=" not in older
    assert "not a run's number" in page(run="x").error[0].value.replace("\\", "")


def test_a_profile_is_linked_with_its_gate_and_not_with_another_of_those_revisions(
    database, tmp_path
):
    project, lab = Repo(tmp_path / "project", fixed(parse=1)), lab_of(database)
    project.write(fixed(parse=2))
    for _ in range(2):
        project.gate(status=1)
    request = lab.explanations.request_for(1, lab.gates.judge(1).cases, Allowance(1, 1))
    profile = submit(database, replace(request, detached=True))
    links = [(run["profile_of"], run["profiled_by"]) for run in as_json("runs")]
    assert links == [(1, []), (None, []), (None, [profile])]
    assert "profiled in run 3" in benchfleet("runs", "show", 1).stdout
    assert "Run 3, queued: profile of run 1" in markup(page(run="1"))
    assert "run=3" not in markup(page(run="2"))
    lab.runs.cancel(profile)
    assert "Its profile, run 3, was cancelled." in [error.value for error in page(run="1").error]
    assert 'href="runs?run=1">Profile of run 1' in markup(page(run="3"))
