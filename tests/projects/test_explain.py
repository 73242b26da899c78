"""`explain`, `profile`, and a failed gate's own explanation, on Python with the real py-spy."""

import json
import sys
from unittest import mock

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchfleet.agent.projects.profiling import Habits
from benchfleet.orchestrator.jobs import profiles
from benchfleet.orchestrator.services import explanations
from support.rounds import Rounds

LIBRARY = """import json
class Parser:
    def header(self):
        return [json.dumps(number) for number in range(TURNS)]
    def body(self):
        return sum(range(3000))
def parse():
    return Parser().header(), Parser().body()
TURNS = 10
"""
FILES = {
    "benchfleet.toml": 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n',
    "benchmarks/bench_it.py": """import lib
def slow_set_up():
    sum(range(3_000_000))
def bench_parse():
    slow_set_up()
    return lib.parse
def bench_other():
    return int
""",
    "lib.py": LIBRARY,
}


@pytest.fixture
def project(repo, monkeypatch):
    monkeypatch.setattr(explanations, "_IN_A_GATE", explanations.Allowance(0.1, 600))
    made = repo(FILES)
    made.edit("lib.py", "range(TURNS)", "range(TURNS * 100)")
    return made


def test_a_failed_gate_says_why_in_every_report_and_in_the_dashboard(project, tmp_path):
    files = {kind: tmp_path / f"report.{kind}" for kind in ("html", "markdown", "junit", "json")}
    options = [word for kind, file in files.items() for word in (f"--{kind}", file)]
    printed = project.run("gate", "--base", "main", "py/bench_parse", *options, status=1).stdout
    for report in (printed, *(files[kind].read_text() for kind in ("html", "markdown", "junit"))):
        assert "Parser.header (lib.py:4): +" in report and "changed in this diff" in report
    assert f"benchfleet gate --local --base {project.first} py/bench_parse" in printed
    assert 'class="flames"' in (page := files["html"].read_text()) and "<script" not in page
    found = json.loads(files["json"].read_text())
    ((why,), (case,)) = found["explanations"], found["cases"]
    assert sum(function["added"] for function in why["functions"]) == pytest.approx(
        case["base"] * case["change"], rel=0.01
    )
    assert not {"slow_set_up", "dumps"} & {function["name"] for function in why["functions"]}

    folded, speedscope = tmp_path / "folded", tmp_path / "speedscope"
    stored = project.json(
        "explain", "--run", found["run"], "--folded", folded, "--speedscope", speedscope
    )
    assert stored == why
    lines = [line.rsplit(" ", 2) for line in folded.read_text().splitlines()]
    assert sum(int(base) for _, base, _ in lines) == pytest.approx(case["base"] * 1e12, rel=0.01)
    assert any(
        stack.startswith("parse (lib.py);Parser.header (lib.py);dumps") for stack, *_ in lines
    )
    head, base = json.loads(speedscope.read_text())["profiles"]
    assert head["endValue"] / base["endValue"] - 1 == pytest.approx(case["change"])

    app = AppTest.from_string("from benchfleet.dashboard import frame; frame.draw('runs')")
    app.query_params["run"] = str(found["run"])
    app.run(timeout=120)
    st.cache_resource.clear()
    assert not app.exception and any(
        'class="flames"' in html.proto.body for html in app.get("html")
    )

    project.run("db", "prune", "--older-than", "0d")
    assert project.json("explain", "--run", found["run"]) == why
    assert (
        "pruned"
        in project.run("explain", "--run", found["run"], "--folded", folded, status=4).stderr
    )
    project.run("runs", "delete", found["run"])


def test_a_profiler_that_fails_changes_no_verdict(project):
    with mock.patch.object(profiles.blame, "explain", side_effect=RuntimeError("it broke")):
        found = project.json("gate", "--base", "main", "py/bench_parse", status=1)
    assert found["verdict"] == "regressed" and "it broke" in found["explanations"][0]["problem"]
    assert project.json("gate", "--run", found["run"], status=1)["cases"] == found["cases"]


def test_a_case_that_outlasts_the_time_for_profiling_says_how_to_allow_more(repo):
    waiting = "import time\ndef bench_wait():\n    return lambda: time.sleep(60)\n"
    project = repo({**FILES, "benchmarks/bench_it.py": waiting})
    project.edit("lib.py", "TURNS = 10", "TURNS = 11")
    assert "explain --budget" in Rounds(project).profiles("py/bench_wait", limit=1).failure


SLOW = """import os, time
def compute():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sum(range(3000))
def wait():
    time.sleep(0.3)
def bench_slow():
    def call():
        with open(LOG, "a") as log:
            print(os.getpid(), file=log)
        WORK()
    return call
"""


@pytest.mark.parametrize("work", ["compute", pytest.param("wait", marks=pytest.mark.full)])
def test_a_slow_case_is_profiled_in_the_first_call_of_each_process(repo, tmp_path, work):
    source = f"LOG = {str(tmp_path / 'calls')!r}\n{SLOW}WORK = {work}\n"
    project = repo({**FILES, "benchmarks/bench_it.py": source})
    project.edit("lib.py", "TURNS = 10", "TURNS = 11")
    habits = Habits((0.3, 0.3), shares_machine=True, first_call_is_typical=True)
    (pair,) = Rounds(project).profiles("py/bench_slow", fewest_pairs=1, habits=habits).pairs
    for profile in pair:
        assert max(profile.stacks, key=profile.stacks.get)[-1].name == work
    callers = (tmp_path / "calls").read_text().split()
    assert len(callers) == len(set(callers))


@pytest.mark.full
def test_a_case_that_fails_beside_its_other_side_is_profiled_alone(repo, tmp_path):
    source = f"""import fcntl, time, lib
def bench_locked():
    global lock
    lock = open({str(tmp_path / "lock")!r}, "w")
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(1)
    return lib.parse
"""
    project = repo({**FILES, "benchmarks/bench_it.py": source})
    project.edit("lib.py", "TURNS = 10", "TURNS = 11")
    habits = Habits(shares_machine=True)
    found = Rounds(project).profiles("py/bench_locked", fewest_pairs=1, habits=habits)
    assert (found.failure, len(found.pairs)) == (None, 1)


@pytest.mark.full
def test_explain_ranks_a_function_that_the_diff_did_not_touch(project):
    project.write({"lib.py": LIBRARY.replace("TURNS = 10", "TURNS = 1000")})
    found = project.json("explain", "py/bench_parse", "--base", "main", "--budget", "0.5s")
    first = found["functions"][0]
    assert (first["name"], first["file"], first["line"], first["changed"]) == (
        "Parser.header",
        "lib.py",
        4,
        False,
    )
    assert found["case"] == "py/bench_parse" and found["change"] > 1


def test_profile_writes_one_revisions_flame_graph(project, home):
    found = project.json("profile", "py/bench_parse", "--revision", "main", "--budget", "0.5s")
    assert found["change"] is None and sum(
        function["head"] for function in found["functions"]
    ) == pytest.approx(found["head"], rel=0.5)
    assert "Parser.body" in (home / "last-profile.html").read_text()
    assert "matches 2 cases" in project.run("profile", "py", status=2).stderr
    assert "no case matches" in project.run("profile", "py/nothing", status=2).stderr


def test_a_python_commands_memory_is_traced_to_its_line(repo):
    config = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "command"\n'
    config += f'command = "{sys.executable} run.py"\n'
    script = "def load():\n    small = bytes(10)\n    large = b'x' * (20 << 20)\nload()\n"
    project = repo({"benchfleet.toml": config, "run.py": script})
    project.edit("run.py", "bytes(10)", "b'y' * (9 << 20)")
    (blamed,) = Rounds(project).explain("s/wall", "memory", 30 << 20, 0.3).blamed
    assert (blamed.name, blamed.file, blamed.line) == ("load", "run.py", 2)
