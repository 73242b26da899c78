"""Who may use which route."""

import re
import time

from sqlalchemy import text

from benchfleet.agent import VERSION
from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.services import new_tokens
from benchfleet.orchestrator.web import doorkeeper, server
from support.in_process import as_json, benchfleet
from support.projects import Repo, fixed

ABS = {"patterns": ["unary/abs/f32/3840"], "on": "node=a"}
OPEN = {"GET /health", "GET /openapi.json"}
# Written out, so that a route whose rights change, or a new one, has to be thought about here.
NEEDS = {
    "read": """GET runs, GET runs/{run}, GET runs/{run}/profiles, GET outcome, GET gates/{run},
        GET results, GET result-set, GET comparisons/{what}, GET nodes, GET lab, GET doctor,
        GET report, GET alerts, GET alerts/ranked, GET alerts/count, GET alerts/{alert},
        GET schedules, GET rankings/{run}, GET checks/{run}, GET /metrics""",
    "report": "POST imports, POST imports/archive, POST detections, PATCH alerts/{alert}",
    "run": """POST snapshots, POST runs, POST retries, POST gates, POST explanations, POST profiles,
        POST rankings, POST checks, POST runs/{run}/attend, POST runs/{run}/cancel""",
    "admin": """POST renames, POST deletions, POST nodes/mode, POST schedules, POST schedules/run,
        POST schedules/pause, POST schedules/resume, POST schedules/remove, GET tokens, POST tokens,
        POST tokens/revoke, GET audit""",
}
SCOPE_OF = {
    route if " /" in route else route.replace(" ", " /v1/"): Scope(scope)
    for scope, routes in NEEDS.items()
    for route in re.split(r",\s+", routes)
}


def test_every_route_refuses_no_token_a_dead_one_and_each_lesser_scope(api):
    routes = (route for router in server.ROUTERS for route in router.routes)
    served = {f"{method} {route.path}" for route in routes for method in route.methods}
    paths = api.ask("GET", "/openapi.json")["paths"]
    described = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert served | described | OPEN == SCOPE_OF.keys() | OPEN
    assert described == served
    tokens, revoked = {scope: api.token(scope) for scope in Scope}, api.token("old", "admin")
    api.lab.tokens.revoke("old")
    expired = new_tokens.create(api.lab, "brief", Scope.ADMIN, seconds=0.001).secret
    time.sleep(0.01)
    for route, needed in SCOPE_OF.items():
        method, path = re.sub(r"\{\w+\}", "1", route).split()
        for token in (None, "bft_unknown", revoked, expired):
            api.ask(method, path, token, status=401)
        for scope in (scope for scope in Scope if not scope.includes(needed)):
            refusal = api.ask(method, path, tokens[scope], status=403)
            assert f"needs {needed}" in refusal["error"]
    api.ask("GET", "/docs", status=401)
    assert api.ask("GET", "/health") == {"status": "ok", "version": VERSION, "problem": None}


def test_a_token_is_shown_once_stored_hashed_and_dead_once_revoked(api, database_url):
    where = ("--db", database_url)
    made = as_json("token", "create", "ci", "--scope", "run", "--expires", "90d", *where)
    with api.database.reading() as transaction:
        for table in ("tokens", "actions"):
            assert made["token"] not in repr(
                transaction.execute(text(f"SELECT * FROM {table}")).all()
            )
    (listed,) = as_json("token", "list", *where)
    assert "token" not in listed and listed["expires_at"] > listed["created_at"]
    benchfleet("token", "create", "ci", "--scope", "read", *where, status=2)
    api.ask("GET", "/v1/runs", made["token"])
    benchfleet("token", "revoke", "ci", *where)
    assert "revoked" in api.ask("GET", "/v1/runs", made["token"], status=401)["error"]
    assert len(as_json("audit", *where)) == 2


def test_a_token_cancels_only_its_own_runs_and_each_change_names_it(api):
    mine, other, admin = api.token("mine", "run"), api.token("other", "run"), api.token("admin")
    for number, canceller in enumerate((mine, admin), 1):
        assert api.ask("POST", "/v1/runs", mine, ABS, 201)["submitted_by"] == "token mine"
        api.ask("POST", f"/v1/runs/{number}/cancel", other, status=403)
        assert api.ask("POST", f"/v1/runs/{number}/cancel", canceller) == {"cancelled": True}
    assert [(action.actor, action.summary) for action in api.lab.tokens.audit(4)] == [
        ("token admin", "asked to cancel run 2"),
        ("token mine", "queued run 2"),
        ("token mine", "asked to cancel run 1"),
        ("token mine", "queued run 1"),
    ]


def history(project):
    rows = (f"{project}/a,{1 + (day > 9)},s,2026-01-{day:02},{project}\n" for day in range(1, 20))
    return "case,value,unit,time,project\n" + "".join(rows)


def test_a_token_sees_and_changes_only_its_projects(api, through):
    whole, limited = api.token("admin"), api.token("limited", "admin", "ours")
    path = "/v1/imports?name=x.csv&node=n"
    api.ask("POST", path, limited, history("theirs"), 403)
    mixed = history("ours") + history("theirs").partition("\n")[2]
    api.ask("POST", path, limited, mixed, 403)
    assert not api.ask("GET", "/v1/results", whole)["items"]
    theirs = api.ask("POST", path, whole, history("theirs"), 201)["run"]
    api.ask("POST", path, limited, history("ours"), 201)
    for kind in ("runs", "results", "alerts"):
        for token, projects in ((limited, ["ours"]), (whole, ["ours", "theirs"])):
            items = api.ask("GET", f"/v1/{kind}", token)["items"]
            assert sorted(item["project"] for item in items) == projects
    for path in (f"runs/{theirs}", f"gates/{theirs}", f"results?run={theirs}", "alerts/1"):
        api.ask("GET", f"/v1/{path}", limited, status=404)
    api.ask("PATCH", "/v1/alerts/1", limited, {"note": "Mine now"}, 404)
    api.ask("POST", "/v1/runs", limited, ABS, 403)  # The built-in suites are a project too.
    api.ask("GET", "/metrics", limited, status=403)
    through("again", "admin", "ours")
    for command in (
        f"runs delete {theirs}",
        f"explain --run {theirs}",
        f"compare runs {theirs} {theirs}",
        "rename theirs/a b",
        "detect theirs",
        "token create wider --scope admin",
        "nodes drain a",
        "schedule list",
    ):
        benchfleet(*command.split(), status=2)
    assert "theirs" not in benchfleet("compare", "nodes", "n", "n").stdout


def test_a_lesser_token_only_fills_in_what_is_known_of_a_project(api, through, tmp_path):
    through("run")
    repo = Repo(tmp_path / "repo", fixed(a=1))
    repo.git("remote", "add", "origin", "https://example.invalid/ours")
    repo.run("run", "--no-wait")
    repo.git("remote", "set-url", "origin", "https://example.invalid/a-fork")
    repo.run("run", "--no-wait")
    assert "/ours/" in api.lab.histories.forges().commit("demo", repo.first)
    refusal = repo.run("import", "values.csv", "--main-branch", "mine", status=2)
    assert "needs admin" in refusal.stderr
    assert "test" not in as_json("doctor")[0]["found"]  # The database's name.


def test_a_restore_keeps_tokens_unless_it_joins_another_lab(api, tmp_path):
    api.token("ci", "run")
    api.lab.maintenance.export(file := tmp_path / "export.db", whole=True)
    api.ask("POST", "/v1/imports?name=x.csv&node=n", api.token("report"), history("ours"), 201)
    api.lab.maintenance.export(later := tmp_path / "later.db", whole=True)
    where = ("--db", f"sqlite:///{tmp_path}/new.db")
    benchfleet("token", "create", "first", "--scope", "admin", *where)
    for export in (file, later):
        benchfleet("db", "restore", export, *where)
        assert [token["name"] for token in as_json("token", *where)] == ["ci", "first"]
    assert as_json("runs", *where)[0]["submitted_by"] == "token report"


def test_only_an_admin_decides_on_an_alert_and_a_note_has_its_author(api):
    report = api.token("report")
    api.ask("POST", "/v1/imports?name=x.csv&node=n", report, history("ours"), 201)
    api.ask("PATCH", "/v1/alerts/1", report, {"state": "dismissed", "note": "No"}, 403)
    alert = api.ask("PATCH", "/v1/alerts/1", report, {"note": "Seen"})
    assert alert["state"] == "open"
    assert [(note["author"], note["text"]) for note in alert["notes"]] == [("token report", "Seen")]


def test_a_run_token_cannot_make_the_server_fetch_a_repository(api):
    body = {"repository": "/srv/secret.git"}
    assert "needs admin" in api.ask("POST", "/v1/runs", api.token("run"), body, 403)["error"]
    assert not api.lab.runs.recent(1)


def test_bodies_and_rates_have_limits(api, monkeypatch):
    token = api.token("run")
    monkeypatch.setattr(doorkeeper, "MAX_BODY", 1 << 20)
    large = b" " * (2 << 20)
    for body in (large, iter([large])):  # With its length stated, and without.
        refusal = api.ask("POST", "/v1/runs", token, body, 413, Content_Type="application/json")
        assert "limit of 1 MiB" in refusal["error"]
    monkeypatch.setattr(doorkeeper, "BURST", 2)
    monkeypatch.setattr(doorkeeper, "RATE", 1e-9)
    for status in (200, 200, 429):
        api.ask("GET", "/v1/runs", token, status=status)
    api.ask("GET", "/v1/runs", api.token("read"))
