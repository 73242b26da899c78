"""Peak memory of a `command` suite: a second metric, from the worker to the dashboard."""

import json
import sqlite3
import sys

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from support.projects import Repo

MIB = 1 << 20
CONFIG = """project = "demo"
[[suite]]
name = "fill"
kind = "command"
command = "{command}"
metrics = {metrics}
"""


def filling(mebibytes, metrics=("memory",)):
    config = CONFIG.format(command=f"{sys.executable} -S fill.py", metrics=list(metrics))
    return {"benchfleet.toml": config, "fill.py": "import size", "size.py": size(mebibytes)}


def size(mebibytes):
    return f"held = b'x' * ({mebibytes} << 20)"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "demo", filling(20))


def test_a_run_stores_each_metric_and_shows_the_first_unless_asked(repo, home):
    assert "Also measured: memory" in repo.run("run", "--time-limit=0").stderr
    (time,), (memory,) = repo.json("results"), repo.json("results", "--metric", "memory")
    assert (time["metric"], time["unit"], memory["unit"]) == ("time", "s", "B")
    assert time["case"] == memory["case"] and 20 * MIB < memory["value"] < 40 * MIB
    assert len(repo.json("results", "--metric", "all")) == 2
    with sqlite3.connect(home / "benchfleet.db") as database:
        assert database.execute("SELECT count(*) FROM latest_results").fetchone() == (1,)
        assert database.execute("SELECT count(*) FROM latest_metrics").fetchone() == (2,)


def test_a_small_command_is_not_charged_with_the_workers_memory(tmp_path):
    repo = Repo(tmp_path / "demo", {"benchfleet.toml": CONFIG.format(command="true", metrics=[])})
    (memory,) = repo.json("run", "--metric", "memory")
    assert memory["metric"] == "memory" and 0 < memory["value"] < 4 * MIB


def test_a_gate_fails_on_memory_and_passes_without_a_change(repo):
    repo.git("switch", "--create", "change")
    repo.commit({"size.py": size(20) + "  # The same."})
    assert repo.verdicts("--metric", "memory") == {"fill/wall": "unchanged"}
    repo.commit({"size.py": size(30)})
    (case,) = repo.gate("--metric", "memory", status=1).values()
    assert (case["metric"], case["verdict"]) == ("memory", "regressed")
    assert case["head"] - case["base"] == pytest.approx(10 * MIB, rel=0.1)


def test_an_allowed_slowdown_does_not_allow_more_memory(repo):
    repo.git("switch", "--create", "change")
    repo.commit({"size.py": size(30)})
    repo.gate("--metric", "memory", "--allow", "fill", status=1)
    assert repo.gate("--metric", "memory", "--allow", "fill (memory)")["fill/wall"]["allowed"]


def test_a_change_cannot_take_its_metric_out_of_the_gate(repo):
    repo.git("switch", "--create", "change")
    repo.commit(filling(30, metrics=()))
    options = ("--threshold", "300%", "--explain", "0")
    found = repo.json("gate", "--base", "main", *options, status=1)["cases"]
    assert {case["metric"]: case["verdict"] for case in found}["memory"] == "regressed"


def test_a_metric_that_nothing_measures_is_no_pass(repo):
    repo.git("switch", "--create", "change")
    assert "memroy" in repo.run("gate", "--base", "main", "--metric", "memroy", status=2).stderr
    assert "memroy" in repo.run("run", "--metric", "memroy", status=2).stderr


@pytest.mark.full
def test_a_step_in_memory_is_detected_bisected_and_drawn(repo):
    commits = [repo.commit({"size.py": size(20 if day < 7 else 40)}) for day in range(11)]
    repo.run("run", "--metric", "memory", "--revision", f"{repo.first}..HEAD")
    (change,) = repo.json("detect")
    assert (change["metric"], change["revision"]) == ("memory", commits[7])
    assert repo.json("bisect", "--alert", change["alert"])["revision"] == commits[7]
    repo.run("run")
    app = AppTest.from_string("from benchfleet.dashboard import frame; frame.draw('history')")
    app.query_params["metric"] = "memory"
    app.run(timeout=120)
    st.cache_resource.clear()
    assert not app.exception and app.subheader[0].value.endswith(" MB")
    assert "MB (lower is better)" in json.dumps(
        json.loads(app.get("vega_lite_chart")[0].proto.spec)
    )
    assert "resource-usage.json" in [button.label for button in app.get("download_button")]
