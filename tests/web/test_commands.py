"""The commands and the Python client, through a server."""

import json
import os
import subprocess
import sys

import pytest

from benchfleet.agent import VERSION
from benchfleet.agent.errors import Unavailable
from benchfleet.orchestrator.api import BadInput, Client
from benchfleet.orchestrator.services.remote.connection import Connection
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database
from support import commands, serving
from support.in_process import as_json, benchfleet
from support.marks import sqlite_only_in_full
from support.projects import Repo, fixed
from support.simulation import read

ABS = "unary/abs/f32/3840"
HISTORY = "case,value,unit,time\n" + "".join(
    f"parse,{1 + (day > 9)},s,2026-01-{day:02}\n" for day in range(1, 20)
)
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@sqlite_only_in_full
def test_commands_print_what_they_print_with_the_database(
    api, through, database_url, tmp_path, home
):
    through("admin")
    (file := tmp_path / "old.csv").write_text(HISTORY)
    repo = Repo(tmp_path / "repo", fixed(a=1, b=1))
    repo.write(fixed(a=2, b=1))
    with api.coordinating():
        assert as_json("run", ABS, "--on", "node=a")[0]["status"] == "ok"
        benchfleet("runs", "retry", 1)
        assert repo.verdicts("--on", "node=builder", status=1)["fixed/a"] == "regressed"
    assert not read(api.database, leases.any_of_a_run)
    assert as_json("import", file, "--project", "old")[0]["results"] == 19
    benchfleet("alerts", "acknowledge", 1, "--note", "Known")
    benchfleet("schedule", "add", "nightly", "--cron", "@daily")
    benchfleet("nodes", "drain", "a")
    benchfleet("token", "create", "brief", "--scope", "read", "--expires", "400d")
    for command, status in {
        "results --all": 0,
        "runs": 0,
        "runs show 3": 0,
        "runs follow 1": 0,
        "gate --run 3": 1,
        "compare runs 1 2": 4,
        "compare revisions nope 1": 4,
        "runs show 99": 2,
        "nodes": 0,
        "detect": 0,
        "alerts list --all": 0,
        "alerts show 1": 0,
        "schedule": 0,
        "token list": 0,
        "audit": 0,
        "results --since 2026-01-18 --until 2026-01-19 --metric all": 0,
        "results no-such-case": 0,
        "compare dates 2026-01-09 2026-01-19": 0,
        "gate --run 3 --threshold 12.5% --allow fixed/b --strict": 1,
        "report a": 0,
    }.items():
        for style in ("json", "table", "markdown"):
            words = (*command.split(), "--format", style)
            direct = benchfleet(*words, "--db", database_url, status=status)
            served = benchfleet(*words, status=status)
            read_back = json.loads if style == "json" and direct.stdout else str
            assert read_back(served.stdout) == read_back(direct.stdout)
            assert status == 0 or served.stderr == direct.stderr
    benchfleet("runs", "delete", 4)
    assert not as_json("results", "parse") and not (home / "benchfleet.db").exists()


@sqlite_only
def test_a_gate_is_explained_through_the_server(api, through, tmp_path):
    through("ci", "run", "demo")
    config = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\npath = "b"\n'
    work = "def work():\n    for _ in range({}):\n        pass\n"
    bench = "import lib\ndef bench_it():\n    return lib.work\n"
    files = {"benchfleet.toml": config, "b/bench_it.py": bench, "lib.py": work.format(1000)}
    repo = Repo(tmp_path / "repo", files)
    repo.write({"lib.py": work.format(20_000)})
    with api.coordinating():
        found = repo.json(
            "explain", "py/bench_it", "--base", "main", "--on", "node=builder", "--budget", "4s"
        )
    assert found["functions"][0]["name"] == "work"
    assert as_json("explain", "--run", found["run"]) == found


@sqlite_only
def test_a_folder_is_imported_with_its_files_times(api, through, tmp_path):
    through("report")
    (folder := tmp_path / "criterion/sum/new").mkdir(parents=True)
    (folder / "benchmark.json").write_text('{"full_id": "sum"}')
    (folder / "sample.json").write_text('{"iters": [1, 2], "times": [10, 20]}')
    os.utime(folder / "sample.json", (1e9, 1e9))
    (bad := tmp_path / "bad.json").write_text("{")
    refused = benchfleet("import", tmp_path / "criterion", bad, status=2)
    assert f"{bad}: line 1" in refused.stderr
    assert as_json("results")[0]["measured_at"].startswith("2001-09-09")
    assert as_json("import", tmp_path / "criterion")[0]["note"] == "nothing new"


@sqlite_only
def test_an_answer_that_is_lost_does_not_double_the_run(api, monkeypatch):
    client, send, lost = Client(api.address, token=api.token("run")), Connection._send, []

    def losing_the_first_answer(*arguments):
        answer = send(*arguments)
        if not lost:
            lost.append(answer)
            raise Unavailable("the connection broke")
        return answer

    monkeypatch.setattr(Connection, "_send", losing_the_first_answer)
    run = client.submit(ABS, on="node=a")
    assert [found.id for found in api.lab.runs.recent(9)] == [run] == [lost[0].json()["id"]]
    with api.coordinating():
        assert client.wait(run, "2m").state == "done"
    assert list(client.results(run=run)["case"]) == [ABS] and len(client.nodes()) == 2


@sqlite_only
def test_what_cannot_work_says_why(api, through, monkeypatch, home):
    through("read")
    for command, cause in {
        f"run {ABS}": "needs run",
        f"run {ABS} --local": "--local needs a database",
        "db export x.db": "needs the database itself",
        "dashboard": "needs the database itself",
    }.items():
        assert cause in benchfleet(*command.split(), status=2).stderr
    with pytest.raises(BadInput, match="no such token"):
        Client(token="bft_wrong")
    with pytest.raises(BadInput, match=f"has benchfleet {VERSION}.*upgrade the server"):
        Connection(api.address, api.token("later", "read")).get(dict, "route-of-a-later-version")
    monkeypatch.delenv("BENCHFLEET_TOKEN")
    assert "set BENCHFLEET_TOKEN" in benchfleet("runs", status=2).stderr
    assert not (home / "benchfleet.db").exists()


@sqlite_only
def test_the_client_side_loads_none_of_the_servers_libraries(api, through, tmp_path):
    through("run")
    repo = Repo(tmp_path / "repo", fixed(a=1))

    def loaded(*arguments):
        variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        report = commands.benchfleet(*arguments, cwd=repo.folder, env=variables).stderr
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    heavy = {"ray", "numba", "streamlit", "psycopg", "fastapi", "sqlalchemy", "scipy", "numpy"}
    with api.coordinating():
        assert not heavy & loaded("gate", "--base", "main", "--on", "node=builder")
    assert not heavy & loaded("import", "values.csv")
    assert {*heavy, "httpx2"} & loaded("results") == {"httpx2"}
    program = "import sys, benchfleet.orchestrator.api as a; a.Client(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not heavy & {*modules}


def test_tls_is_verified(tmp_path, monkeypatch):
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab"
    command += f" -addext subjectAltName=IP:127.0.0.1 -out {files[0]} -keyout {files[1]}"
    subprocess.run(command.split(), check=True, capture_output=True)
    with (
        Database(f"sqlite:///{tmp_path}/lab.db") as database,
        serving.served(database, files) as api,
    ):
        monkeypatch.setenv("BENCHFLEET_URL", api.address)
        monkeypatch.setenv("BENCHFLEET_TOKEN", api.token("read"))
        assert "SSL_CERT_FILE" in benchfleet("runs", status=3).stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert as_json("runs") == []


@sqlite_only
def test_a_schedule_is_tried_now_and_keeps_its_times(api, through):
    through("admin")
    benchfleet("schedule", "add", "night/ly", "--cron", "@daily", ABS, "--on", "node=a")
    benchfleet("schedule", "pause", "night/ly")
    (queued,) = as_json("schedule", "run", "night/ly", "--no-wait")
    assert (queued["schedule"], queued["submitted_by"]) == ("night/ly", "token admin")
    assert "run 1 has not ended" in benchfleet("schedule", "run", "night/ly", status=2).stderr
    benchfleet("runs", "cancel", 1)
    with api.coordinating():
        assert [result["case"] for result in as_json("schedule", "run", "night/ly")] == [ABS]
    (listed,) = as_json("schedule")
    assert (listed["paused"], listed["last_run"], listed["last_run_state"]) == (True, 2, "done")
    benchfleet("schedule", "run", "weekly", status=2)
