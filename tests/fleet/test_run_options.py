"""An option of a run or a schedule is honoured or refused, by whichever way it comes."""

import pytest

from benchfleet.agent.errors import BadInput, BenchfleetError, Forbidden
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.options import Profile
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.services.guarded import GuardedLab
from benchfleet.orchestrator.store.database import Database
from support.commands import wait_until
from support.in_process import benchfleet
from support.projects import Repo, fixed
from support.serving import served
from support.simulation import SimulatedNode, lab_of

URL, CASE = "https://forge.invalid/codec.git", "unary/sigmoid/f32/3840"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{tmp_path}/lab.db")
    with Database(url) as opened:
        yield opened


def test_an_option_with_no_effect_is_refused_and_nothing_is_stored(database):
    unused = [
        ({"branch": "stable"}, 'branch "stable" needs a repository'),
        ({"repository": ""}, "URL is empty"),
        ({"repository": URL, "profile": Profile.FULL}, "take the profile option"),
        ({"repository": URL, "threads": (2,), "isa": ("avx2",)}, "take the threads option"),
        ({"patterns": (f"{CASE}/threads=2",), "threads": (4,)}, "thread counts would have no"),
        ({"patterns": (f"{CASE}/isa=scalar",), "isa": ("avx2",)}, "avx2 would have no effect"),
        ({"patterns": ("bandwidth/device=gpu",), "threads": (1,)}, "thread counts would have no"),
    ]
    with served(database, a=SimulatedNode()) as server:
        lab = server.lab

        def schedule(options):
            return lab.schedules.add(NewSchedule("nightly", "@daily", run=options))

        for given, message in unused:
            for use in (lab.runs.preview, lab.runs.start, schedule):
                with pytest.raises(BadInput, match=message):
                    use(NewRun(**given))
        assert (lab.runs.recent(1), lab.schedules.every()) == ([], [])
        some_take_it = NewRun(patterns=(f"{CASE}/threads=2", CASE), threads=(4,))
        assert lab.runs.get(lab.runs.start(some_take_it)).request["threads"] == [4]


def test_the_commands_and_the_http_api_refuse_the_same(database, tmp_path):
    project = Repo(tmp_path / "project", fixed(parse=1))
    add = ("schedule", "add", "nightly", "--cron", "@daily")
    for command, message in [
        ((*add, "--branch", "stable"), "needs a repository"),
        ((*add, "--repository", URL, "--profile", "full"), "take the profile option"),
        (("run", "--profile", "full"), "take the profile option"),
        (("run", "--precision", "0%"), "--precision: input should be greater than 0"),
        (("run", "--revision", ""), "--revision is empty"),
    ]:
        assert message in project.run(*command, status=2).stderr
    with served(database, a=SimulatedNode()) as server:
        body = {"patterns": [f"{CASE}/isa=scalar"], "isa": "avx2"}
        refusal = server.ask("POST", "/v1/runs", server.token("run"), body, status=400)
        assert "no effect" in str(refusal)


def test_a_profile_that_gives_way_to_patterns_is_named(database, caplog):
    benchfleet("schedule", "add", "nightly", "--cron", "@daily", CASE, "--profile", "full")
    assert "The full profile is left out" in caplog.text


def test_without_a_fleet_a_run_is_refused_for_the_reason_that_its_process_gives(database):
    lab = lab_of(database)
    with pytest.raises(BadInput, match="only a fleet fetches a git URL"):
        lab.runs.start(NewRun(repository=URL))
    with pytest.raises(Forbidden):
        GuardedLab(lab, Caller("a viewer", Scope.READ)).runs.start(NewRun())
    with pytest.raises(BenchfleetError, match=r'^no node matches "cores>99999"'):
        lab.runs.start(NewRun(selector="cores>99999"))
    assert lab.runs.recent(1) == []


@pytest.mark.full
def test_without_a_fleet_a_started_run_keeps_every_option(database):
    lab = lab_of(database)
    editors_lab = GuardedLab(lab, Caller("an editor", Scope.ADMIN))
    run = editors_lab.runs.start(NewRun(patterns=(CASE,), isa="scalar", time_limit=0))
    assert lab.runs.get(run).submitted_by == "an editor"
    wait_until(lambda: lab.runs.get(run).state.ended, seconds=600)
    assert [row.case for row in lab.runs.outcome([run]).results.rows] == [f"{CASE}/isa=scalar"]
