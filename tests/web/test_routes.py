"""The public routes, as a program that has only HTTP uses them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchfleet.orchestrator.store import runs
from support.in_process import as_json
from support.marks import sqlite_only_in_full
from support.projects import Repo, fixed

ABS = {"patterns": ["unary/abs/f32/3840"], "on": "node=a"}


def ended(api, token, run):
    with api.coordinating():
        return api.ask("GET", f"/v1/runs/{run['id']}?wait=50", token)


@sqlite_only_in_full
def test_a_gate_of_two_git_archives(api, tmp_path, database_url):
    repo, token = Repo(tmp_path / "repo", fixed(a=1, b=1) | {"src/x": ""}), api.token("run")

    def upload(revision):
        archive = subprocess.check_output(
            ["git", "archive", "--format=tgz", revision], cwd=repo.folder
        )
        return api.ask("POST", "/v1/snapshots", token, archive, 201) | {"revision": revision}

    sides = {"base": upload(repo.first), "head": upload(repo.commit(fixed(a=2, b=1)))}
    gate = api.ask("POST", "/v1/gates", token, sides | {"on": ["node=builder"]}, 201)
    assert not api.ask("GET", f"/v1/gates/{gate['id']}", token)["passed"]  # It has not ended.
    with api.database.writing() as transaction:
        runs.end_abandoned(transaction)  # Nobody has to attend it.
    while ended(api, token, gate)["state"] in ("queued", "running"):
        pass
    found = api.ask("GET", f"/v1/gates/{gate['id']}", token)
    assert found["verdict"] == "regressed"
    printed = as_json("gate", "--run", gate["id"], "--db", database_url, status=1)
    assert found | {"periods": None} == printed | {"periods": None}  # Those spell UTC in two ways.
    run = api.ask("POST", "/v1/runs", token, {"source": sides["head"], "on": "node=builder"}, 201)
    assert ended(api, token, run)["project"] == "demo"


def test_a_request_that_comes_again_is_carried_out_once(api):
    token = api.token("run")

    def submit(_):
        return api.ask("POST", "/v1/runs", token, ABS, 201, Idempotency_Key="night 1")

    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(submit, range(6))
    assert others == [first] * 5 and len(api.lab.runs.recent(9)) == 1
    other = ABS | {"isa": "scalar"}
    refusal = api.ask("POST", "/v1/runs", token, other, 400, Idempotency_Key="night 1")
    assert "another request" in refusal["error"]
    # A request that failed has left nothing behind, not even its key.
    api.ask("POST", "/v1/runs", token, {"on": "node=none"}, 400, Idempotency_Key="night 2")
    api.ask("POST", "/v1/runs", token, ABS, 201, Idempotency_Key="night 2")


def test_pages_hold_each_row_once(api):
    token = api.token("report")
    for day in range(1, 4):
        rows = "".join(f"s/{at}/{'xy'[at % 5 > 0]},{day},s,2026-01-0{day}\n" for at in range(20))
        file = f"case,value,unit,time\n{rows}"
        assert api.ask("POST", "/v1/imports?name=r.csv&node=n", token, file, 201)["results"] == 20

    def every(query):
        found, after = [], ""
        while after is not None:
            page = api.ask("GET", f"/v1/{query}{after}", token)
            found, after = found + page["items"], page["next"] and f"&after={page['next']}"
        return found

    sparse = every("results?all=true&pattern=s/*/x&limit=5")
    assert len({(result["case"], result["run"]) for result in sparse}) == len(sparse) == 12
    assert [result["value"] for result in every("results?limit=7")] == [3] * 20
    assert [run["id"] for run in every("runs?limit=1")] == [3, 2, 1]
    assert sorted(node["name"] for node in every("nodes?limit=2")) == ["a", "builder", "n"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_bad_requests_name_their_fault(api):
    token, side = api.token("run"), {"snapshot": "0" * 64}
    for method, path, body, status, cause in [
        ("POST", "runs", {"pattern": "a"}, 400, "pattern: extra inputs"),
        ("POST", "runs", {"patterns": ["a\0"]}, 400, "patterns.0"),
        ("POST", "runs", {"patterns": ["nope"]}, 400, "nope"),
        ("POST", "runs", {"threads": [0]}, 400, "threads"),
        ("POST", "gates", {"base": side, "head": side}, 400, "upload it first"),
        ("POST", "snapshots", b"text", 400, "gzipped tar"),
        ("POST", "imports?name=a.csv", "case,value,unit\na,1,s\n", 400, "give the node"),
        ("POST", "imports?name=a.json&node=n", "{", 400, "a.json: line 1"),
        ("POST", "imports?name=..", "", 400, "cannot name a file"),
        ("GET", "results?limit=0", None, 400, "limit"),
        ("GET", "results?pattern=%00", None, 400, "NUL"),
        ("GET", f"runs/{10**30}", None, 404, "there is no run"),
        ("GET", "nothing", None, 404, "Not Found"),
    ]:
        error = api.ask(method, f"/v1/{path}", token, body, status)["error"]
        assert cause in error and "/tmp" not in error


def test_metrics_follow_the_queue(api):
    token = api.token("run")

    def metrics():
        families = text_string_to_metric_families(api.ask("GET", "/metrics", token))
        samples = (sample for family in families for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    run = api.ask("POST", "/v1/runs", token, ABS, 201)
    assert metrics()["benchfleet_runs", "measure", "queued"] == 1
    assert ended(api, token, run)["state"] == "done"
    found = metrics()
    assert found["benchfleet_runs", "measure", "done"] == 1
    assert found["benchfleet_nodes", "online"] == 2
