import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchfleet.orchestrator.model.public import to_data
from benchfleet.orchestrator.store import alerts
from support.histories import PLAIN, WIDE, entries, noisy, store
from support.in_process import as_json, benchfleet
from support.simulation import lab_of, read

LAB = {"w1": WIDE, "w2": WIDE, "w3": WIDE, "p1": PLAIN, "p2": PLAIN, "p3": PLAIN}


def add(database, *groups):
    services = lab_of(database)
    services.detection.in_series(store(database, *groups).series)
    found = sorted(services.alerts.find(), key=lambda alert: alert.id)
    explained = map(services.alerts.with_cause, found)
    return list(map(to_data, explained))


def changes(database):
    return [change for alert in read(database, alerts.list_alerts) for change in alert.changes]


def lab(database, slowed, cases=2, upgraded=()):
    def history(seed, case, node):
        values = noisy(40, seed, at25=0.15 * (node in slowed))
        facts = lambda day: {"microcode": "0x2" if day >= 25 and node in upgraded else "0x1"}  # noqa: E731
        return entries(f"case{case}", node, values, cpu=LAB[node], environment=facts)

    pairs = [(case, node) for case in range(cases) for node in LAB]
    return add(database, *(history(seed, *pair) for seed, pair in enumerate(pairs)))


def test_a_commit_that_slows_40_cases_on_6_nodes_is_one_alert(database):
    (alert,) = lab(database, LAB, cases=40)
    assert (alert["cause"], alert["range"], alert["state"]) == ("code", "r024..r025", "open")
    assert "40 cases on 6 nodes" in alert["summary"]


@pytest.mark.parametrize(
    ("slowed", "upgraded", "cause", "evidence"),
    [
        (["w1", "w2", "w3"], [], "feature", "avx512f"),
        (["p2"], [], "machine", "only on p2; 2 others"),
        (["p2", "w1"], ["p2", "w1"], "environment", "microcode 0x1 → 0x2"),
        (["p2"], list(LAB), "machine", "only on p2"),
    ],
)
def test_an_alert_says_what_the_evidence_points_to(database, slowed, upgraded, cause, evidence):
    (alert,) = lab(database, slowed, upgraded=upgraded)
    assert alert["cause"] == cause and evidence in alert["evidence"]


def test_a_node_too_noisy_for_a_finding_is_not_counted_as_spared(database):
    blurred = noisy(27, 1, at25=0.15)  # Two results after the change are too few for a finding.
    (alert,) = add(database, entries("f", "a", noisy(40, at25=0.15)), entries("f", "b", blurred))
    assert (alert["nodes"], alert["cause"]) == (["a"], "code")


def test_a_decision_survives_when_the_step_moves(database):
    values = noisy(60, sigma=0.002, at20=0.04)
    add(database, entries("f", "a", values[:30]))
    with database.writing() as transaction:
        alerts.decide(transaction, 1, "dismissed")
    first = changes(database)[0].first.revision
    # Results from the same days come in late, and put the step earlier.
    found = add(
        database,
        entries("f", "a", [1.04] * 2, first=19),
        entries("f", "a", values[30:], first=30),
    )
    assert changes(database)[0].first.revision != first
    assert [(row["id"], row["state"]) for row in found] == [(1, "dismissed")]


def test_a_regression_is_closed_when_it_is_fixed(database):
    values = noisy(60, at20=0.25, at40=-0.2)
    assert [row["state"] for row in add(database, entries("f", "a", values[:40]))] == ["open"]
    later = add(database, entries("f", "a", values[40:], first=40))
    assert [(row["kind"], row["state"]) for row in later] == [
        ("regression", "fixed"),
        ("improvement", "open"),
    ]


def test_another_cpu_is_a_finding_and_not_a_regression(database):
    add(database, entries("f", "a", noisy(20)))
    add(database, entries("f", "a", 2 * noisy(20), first=20, cpu=WIDE))
    (alert,) = add(database, entries("f", "a", noisy(3), first=40))
    assert (alert["kind"], alert["evidence"]) == ("cpu", "a had Plain, and now has Wide")


def test_joining_a_renamed_case_shows_the_step_across_the_rename(database):
    values = noisy(40, at20=0.3)
    assert (
        add(database, entries("old", "a", values[:20]), entries("new", "a", values[20:], first=20))
        == []
    )
    lab_of(database).imports.rename("old", "new", None)
    assert [(step.case, step.first.revision) for step in changes(database)] == [("new", "r020")]


def test_the_webhook_hears_of_each_alert_once_even_after_a_failure(database, monkeypatch):
    heard, statuses = [], iter([500, 200])

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(next(statuses))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("BENCHFLEET_WEBHOOK", f"http://127.0.0.1:{server.server_port}/hook")
        add(database, entries("<!channel>", "a", noisy(40, at20=0.3)))
        for _ in range(3):
            lab_of(database).detection.in_series([1])
        server.shutdown()
    assert len(heard) == 2 and heard[0] == heard[1]
    assert "&lt;!channel&gt; +" in heard[1]["text"] and "r019..r020" in heard[1]["text"]


def test_the_commands_list_acknowledge_annotate_and_dismiss(tmp_path):
    rows = (f"f,{value},ms,r{day}\n" for day, value in enumerate(noisy(30, at20=0.3)))
    (tmp_path / "f.csv").write_text("case,value,unit,revision\n" + "".join(rows))
    assert "1 open alert" in benchfleet("import", tmp_path / "f.csv").stderr
    benchfleet("alerts", "acknowledge", 1, "--note", "looking")
    benchfleet("alerts", "annotate", 1, "it is the new parser")
    benchfleet("rename", "f", "parse")
    assert [(row["case"], row["revision"]) for row in as_json("detect")] == [("parse", "r20")]
    (listed,) = as_json("alerts")
    assert (listed["state"], listed["range"], len(listed["notes"])) == (
        "acknowledged",
        "r19..r20",
        2,
    )
    assert "it is the new parser" in benchfleet("alerts", "show", 1).stdout
    benchfleet("alerts", "dismiss", 1)
    assert (as_json("alerts", "list"), len(as_json("alerts", "--all"))) == ([], 1)
    assert "no alert 9" in benchfleet("alerts", "dismiss", 9, status=2).stderr


def test_two_tools_descriptions_of_one_machine_are_no_change_of_cpu(database):
    assert add(database, entries("f", "a", [1]), entries("g", "a", [1], first=1, cpu=WIDE)) == []


@pytest.mark.parametrize(
    ("case", "size", "states"),
    [
        ("f", 0.1, ["dismissed"]),
        ("f", 0.5, ["dismissed", "open"]),
        ("g", 0.1, ["dismissed", "open"]),
    ],
)
def test_a_dismissed_alert_covers_only_its_own_change_on_another_node(database, case, size, states):
    add(database, entries("f", "a", noisy(40, at20=0.1)))
    with database.writing() as transaction:
        alerts.decide(transaction, 1, "dismissed")
    found = add(database, entries(case, "b", noisy(40, at20=size)))
    assert [alert["state"] for alert in found] == states


def test_a_dismissed_alert_does_not_take_in_a_larger_step_just_after_it(database):
    values = noisy(50, sigma=0.002, at20=0.03, at24=1)
    add(database, entries("f", "a", values[:24]))
    with database.writing() as transaction:
        alerts.decide(transaction, 1, "dismissed")
    found = add(database, entries("f", "a", values[24:], first=24))
    assert [alert["change"] > 0.9 for alert in found if alert["state"] == "open"] == [True]


@pytest.mark.parametrize("columns", ["{day},", ",", "same,", "{day},2026-01-01"])
def test_changes_at_different_places_are_two_alerts_however_rows_are_dated(tmp_path, columns):
    pairs = enumerate(zip(noisy(60, at10=0.3), noisy(60, 1, at50=0.3), strict=True))
    rows = (
        f"{case},{value},s,{columns.format(day=day)}\n"
        for day, both in pairs
        for case, value in zip("fg", both, strict=True)
    )
    (tmp_path / "f.csv").write_text("case,value,unit,revision,time\n" + "".join(rows))
    assert "2 open alerts" in benchfleet("import", tmp_path / "f.csv").stderr
