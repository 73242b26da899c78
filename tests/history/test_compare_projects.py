"""Comparisons keep projects apart, and offer every revision with what is known of it."""

import json

import pytest

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.metrics import MEMORY
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.services import Lab
from support import namesake_projects
from support.histories import START, store
from support.in_process import as_json, benchfleet
from support.namesake_projects import COMMITS, DAYS, SIDE_BRANCH, SUBJECT
from support.projects import Repo, fixed
from support.simulation import lab_of


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    namesake_projects.fill(url := f"sqlite:///{tmp_path_factory.mktemp('namesakes')}/lab.db")
    return url


@pytest.fixture
def lab(filled, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", filled)
    with Lab(filled) as opened:
        yield opened


def test_a_tag_of_two_projects_needs_its_project(lab):
    command = ("compare", "revisions", "v1", "v2")
    assert "projects codec, viewer: give --project" in benchfleet(*command, status=2).stderr
    for project, verdict in (("codec", "unchanged"), ("viewer", "regressed")):
        found = as_json(*command, "--project", project)
        assert found["verdict"] == verdict
        assert [case["project"] for case in found["cases"]] == [project]
    assert 'no project "nil"' in benchfleet(*command, "--project", "nil", status=4).stderr


def test_the_other_revision_can_settle_the_project(lab):
    found = as_json("compare", "revisions", "v0.3", "v2")
    assert [(case["project"], case["verdict"]) for case in found["cases"]] == [
        ("viewer", "regressed")
    ]
    refusal = benchfleet("compare", "revisions", "v0.3", COMMITS[0][:8], status=4).stderr
    assert "is of the project viewer" in refusal and "of codec" in refusal


def test_runs_of_several_projects_name_them_and_have_a_mean_for_each(lab):
    found = as_json("compare", "runs", 4, 5)
    means = {mean["project"]: round(mean["change"], 1) for mean in found["suites"]}
    assert means == {"codec": 0, "viewer": 1}
    shown = benchfleet("compare", "runs", 4, 5).stdout
    assert "viewer   regressed" in shown and "Geometric mean of read in viewer: +" in shown


def test_a_gate_on_one_metric_judges_a_case_in_each_project(database):
    def measured(day, grown):
        for project, size in (("first", grown), ("second", 1e8)):
            origin = Origin(project, "a", START.replace(day=day))
            yield Entry("parse", origin, 1)
            yield Entry("parse", origin, size, MEMORY)

    store(database, *(measured(day, 1e8) for day in range(1, 20)))
    run = store(database, measured(20, 3e8)).run
    found = lab_of(database).gates.judge(run, GateOptions(metrics=("memory",)))
    assert {case.project: case.verdict for case in found.cases} == {
        "first": "regressed",
        "second": "unchanged",
    }


def test_every_revision_is_offered_and_the_newest_of_the_main_branch_are_chosen(lab):
    choices = lab.comparisons.choices("revisions")
    assert (choices.project, choices.old, choices.new) == ("codec", *COMMITS[-2:])
    assert [side.name for side in choices.candidates] == [SIDE_BRANCH, *COMMITS[::-1], "v2", "v1"]
    side, last = choices.candidates[:2]
    assert (side.origin, last.origin, last.subject) == ("try-simd", "main branch", SUBJECT)
    assert (last.date - START).days == DAYS - 1


def test_a_named_revision_brings_its_project_and_a_partner(lab):
    choices = lab.comparisons.choices("revisions", new="v0.5")
    assert (choices.project, choices.old, choices.new) == ("viewer", "v0.4", "v0.5")


def test_the_default_pair_has_a_case_in_common(database):
    nodes = ["a", *["b"] * 15, "a", "c"]
    for day, node in enumerate(nodes, 1):
        store(
            database, [Entry("parse", Origin("demo", node, START.replace(day=day), f"r{day}"), 1)]
        )
    for what, pair in (("revisions", ("r1", "r17")), ("runs", ("1", "17"))):
        choices = lab_of(database).comparisons.choices(what)
        assert (choices.old, choices.new) == pair


def test_subjects_come_from_runs_clones_and_files(tmp_path):
    repo = Repo(tmp_path / "repo", fixed(parse=1))
    repo.git("commit", "--allow-empty", "-m", "Only imported\n\nA body")
    (file := tmp_path / "one.csv").write_text("case,value,unit\nparse,1,s\n")
    imported = repo.git("rev-parse", "HEAD").strip()
    benchfleet("import", file, "--repository", tmp_path / "repo", "--revision", imported)
    repo.git("checkout", "-b", "faster")
    repo.git("commit", "--allow-empty", "-m", "Größer")
    repo.run("run")
    commit = {"id": "abc", "message": "From a file\0\n\nA body"}
    run = {"commit": commit, "date": 1e12, "benches": [{"name": "a", "value": 1, "unit": "s"}]}
    (file := tmp_path / "data.json").write_text(json.dumps({"entries": {"suite": [run]}}))
    benchfleet("import", file, "--project", "demo")
    with Lab() as lab:
        offered = lab.comparisons.choices("revisions").candidates
    assert {side.subject: side.origin for side in offered} == {
        "Only imported": "main branch",
        "Größer": "faster",
        "From a file": "main branch",
    }
