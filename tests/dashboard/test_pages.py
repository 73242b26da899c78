"""Each page under Streamlit's AppTest."""

import shutil
import socket
from html import escape

import pytest
import streamlit as st

from benchfleet.dashboard import actions
from benchfleet.dashboard.frame import PAGES
from benchfleet.orchestrator.model.links import READ_ONLY
from support import fleets, needs, uneven_lab
from support.in_process import as_json, benchfleet
from support.pages import page, ran, words


@pytest.fixture(autouse=True)
def _forget_the_database(monkeypatch):
    monkeypatch.setattr(actions, "DOUBLE_CLICK_SECONDS", 0)
    yield
    st.cache_resource.clear()


@pytest.fixture
def fleet(fleet_file, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{shutil.copy(fleet_file, tmp_path)}")


def charts(app):
    return len(app.get("vega_lite_chart"))


def press(app, label):
    return ran(next(button for button in app.button if button.label == label).click())


@pytest.mark.parametrize("name", PAGES)
def test_an_empty_page_says_what_fills_it(name):
    app = page(name)
    assert f"benchfleet {'check' if name == 'checks' else 'run'}" in words(app)
    assert not charts(app)


@pytest.mark.parametrize("name", PAGES)
def test_an_unreachable_database_is_a_message_without_the_password(name, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCHFLEET_DB", f"postgresql://me:hunter2@/lab?host={tmp_path}")
    (error,) = page(name).error
    assert "cannot use the database" in error.value
    assert "hunter2" not in error.value


VIEWS = [
    ("fleet", {}, "node-49 is offline", 0),
    ("fleet", {"scope": "per machine", "arch": "aarch64", "label": "rack=a"}, "node-03", 0),
    ("compare", {"baseline": "node-01", "node": ["node-04", "a|b"]}, "avx512f", 4),
    ("compare", {"what": "a feature"}, "avx512f", 2),
    ("compare", {"what": "instruction sets", "on": "node-00"}, "scalar", 1),
    ("compare", {"what": "revisions"}, fleets.SLOWED, 1),
    ("compare", {"what": "runs", "old_run": "1", "on": "node-01"}, fleets.WORN, 1),
    ("machine", {"node": "node-01"}, "microcode", 6),
    ("history", {"case": fleets.SLOWED}, "https://example.invalid/lab/commit/", 1),
    ("history", {"case": fleets.WORN, "node": "node-01", "last": "400", "along": "time"}, "0x2", 1),
    ("projects", {"as": "list", "node": "node-01", "last": "400"}, "regressions?alert=", 0),
    ("regressions", {}, "benchfleet bisect --alert", 2),
    ("runs", {}, "Nothing is queued", 0),
    ("runs", {"run": "3"}, "round 1: made up", 0),
    ("runs", {"show": "new run", "on": "dotprod,rack=a"}, "would run on 8 of 50", 0),
]


@pytest.mark.parametrize(("name", "query", "text", "drawn"), VIEWS)
def test_an_address_gives_its_view(fleet, name, query, text, drawn):
    app = page(name, **query)
    assert all("Verdict: regressed" in error.value for error in app.error)
    assert text in words(app)
    assert charts(app) == drawn


def test_a_choice_goes_into_the_address(fleet):
    app = ran(page("machine").selectbox(key="url:node").select("a|b"))
    assert page("machine", **app.query_params).title[0].value == app.title[0].value == r"a\|b"


@pytest.mark.parametrize(
    ("name", "query", "message"),
    [
        ("machine", {"node": "gone"}, "not a choice here"),
        ("runs", {"run": "99999"}, "no run 99999"),
        ("regressions", {"alert": "99999"}, "no alert 99999"),
        ("compare", {"what": "runs", "new_run": "x"}, "not a choice here"),
        ("runs", {"show": "new run", "on": "cores>>"}, "cores"),
    ],
)
def test_a_stale_address_is_explained(fleet, name, query, message):
    assert message in words(page(name, **query))


def test_names_stay_text(fleet):
    shown = words(page("fleet"))
    assert all(escape(name) in shown for name in fleets.AWKWARD)
    assert "<b>x</b>" not in shown


def test_an_alert_is_acknowledged_with_a_note(fleet):
    worst = as_json("alerts")[0]["id"]
    app = page("regressions", alert=str(worst))
    app.text_input[0].input("known")
    press(app, "Acknowledge")
    alert = next(row for row in as_json("alerts", "list", "--all") if row["id"] == worst)
    assert (alert["state"], alert["notes"][0]["text"]) == ("acknowledged", "known")


def test_a_run_is_started_and_cancelled(fleet):
    app = press(page("runs", show="new run", cases="matmul/peak", on="rack=a"), "Start now")
    assert as_json("runs")[0]["state"] == "queued"
    press(app, "Cancel")
    assert as_json("runs")[0]["state"] == "cancelled"


def test_a_schedule_is_added_paused_and_removed(fleet):
    app = press(page("runs", show="schedules"), "Add a schedule")
    assert "name is empty" in words(press(app, "Add"))
    app.text_input(key="form:name").input("nightly")
    press(app, "Add")
    assert as_json("schedule")[0]["next_at"]
    app = press(page("runs", show="schedules"), "Pause")
    assert not as_json("schedule")[0]["next_at"]
    press(press(app, "Remove"), "Keep it")
    assert as_json("schedule")
    press(press(app, "Remove"), "Yes, remove it")
    assert not as_json("schedule")


def test_a_schedule_that_would_do_nothing_says_so(fleet):
    app = press(page("runs", show="new run", on="rack=z"), "Schedule…")
    app.text_input(key="form:name").input("nightly")
    assert "it would do nothing" in press(app, "Add").warning[0].value


def assert_read_only():
    for app in (page("regressions"), page("runs", show="new run")):
        assert "read-only" in words(app)
        assert {button.label for button in app.button} <= {"Preview"}


def test_a_dashboard_that_others_reach_offers_no_writes(fleet, monkeypatch):
    monkeypatch.setenv(READ_ONLY, "1")
    assert_read_only()


def test_every_view_of_an_uneven_lab_works_with_a_read_only_role(
    postgres_server, monkeypatch, tmp_path
):
    uneven_lab.fill(url := postgres_server.new_database(), tmp_path)
    postgres_server.execute("CREATE ROLE browsing LOGIN IN ROLE pg_read_all_data")
    monkeypatch.setenv("BENCHFLEET_DB", url.replace("postgres@", "browsing@"))
    names = [node["name"] for node in as_json("nodes")]
    views = [
        *((name, {}) for name in PAGES),
        *(("machine", {"node": name}) for name in names),
        *(("compare", {"baseline": name}) for name in names),
        *(("compare", {"what": what}) for what in ("a feature", "revisions", "runs")),
        *((name, {"metric": "peak_memory"}) for name in ("fleet", "compare", "machine")),
        ("fleet", {"rows": "identical together", "figures": "rates"}),
        ("runs", {"run": str(uneven_lab.FAILED_GATE)}),
    ]
    for name, query in views:
        errors = [error.value for error in page(name, **query).error]
        assert errors == [] or "run" in query, (name, query)
    assert errors[0].startswith("Slower")
    assert_read_only()


def test_every_page_works_with_imported_results_alone(tmp_path):
    rows = [
        f"{case},{node},{1 + at % 3 / 100 + (at > 9) / 2 + len(node)},ms,2026-01-{at + 1:02}"
        for node in ("a", "bb")
        for case in ("parse", "bandwidth/read/256MiB", "bandwidth/read/64MiB/threads=all")
        for at in range(20)
    ]
    (file := tmp_path / "results.csv").write_text("\n".join(["case,node,value,unit,date", *rows]))
    benchfleet("import", file, "--project", "mine")
    shown = {name: page(name) for name in PAGES}
    assert not any(app.error for app in shown.values())
    assert '<div class="figure">a</div>' in words(shown["fleet"])
    assert charts(shown["history"]) and charts(shown["regressions"])


def test_a_gates_report_has_its_verdicts():
    benchfleet("db", "restore", needs.REPOSITORY / "tests/releases/0.1.0.db")
    app = page("runs", run="2")
    assert "Faster" in app.success[0].value and "improved" in words(app) and charts(app) == 1


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in benchfleet("dashboard", "--port", port, status=2).stderr
