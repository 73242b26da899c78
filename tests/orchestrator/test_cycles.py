"""Histories with a clock, made up and imported as benchfleet's own JSON."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from benchfleet.agent.measure.messages import in_cycles
from support.in_process import as_json, benchfleet

DAYS, STEP = 40, 25


@pytest.fixture
def measured(tmp_path, database, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", database.url.render_as_string(hide_password=False))

    def store(cases, clock=lambda day: 1, wander=0.0, node="a", has_clock=lambda day: True):
        """Each case gives its cycles, and its seconds that no clock changes, for a day."""
        chance, rows = random.Random(node), []
        for day in range(DAYS):
            hertz = 3e9 * clock(day) * chance.lognormvariate(0, wander)
            when = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
            for name, work in cases.items():
                cycles, seconds = work(day)
                value = (cycles / hertz + seconds) * chance.lognormvariate(0, 0.001)
                project, case = name.split(":")
                row = {"project": project, "case": case, "node": node, "value": value, "unit": "s"}
                row |= {"measured_at": when.isoformat()}
                rows.append(row | ({"clock_hz": hertz} if has_clock(day) else {}))
        (file := tmp_path / f"{node}.json").write_text(json.dumps(rows))
        benchfleet("import", file)
        return as_json("alerts", "list", "--all")

    return store


def by_core(growth=1.0, at=STEP):
    return lambda day: (3e6 * (growth if day >= at else 1), 0)


def by_memory(growth=1.0):
    return lambda day: (0, 1e-3 * (growth if day >= STEP else 1))


def slower(day):
    return 0.8 if day >= STEP else 1


def test_a_disturbed_reading_of_the_clock_lowers_no_count():
    assert in_cycles([2.0], 3e9, 1e9) == [6e9] and in_cycles([2.0], None, 3e9) == []


def test_a_step_far_under_the_clocks_noise_is_found_in_cycles(measured):
    (alert,) = measured({"p:sum": by_core(1.01), "p:same": by_core()}, wander=0.04)
    assert alert["cases"] == ["sum"] and alert["change"] == pytest.approx(0.01, abs=0.002)
    assert "in cycles" in alert["summary"]
    (row,) = as_json("results", "sum")
    assert row["estimated_cycles"] == pytest.approx(row["value"] * row["clock_hz"])


@pytest.mark.parametrize("wander", [0, 0.02])
def test_a_step_in_the_clock_alone_is_one_alert_about_the_machine(measured, wander):
    cases = {"p:sum": by_core(), "q:sort": by_core(), "q:copy": by_memory()}
    (alert,) = measured(cases | {"q:both": lambda day: (3e6, 5e-4)}, slower, wander)
    assert (alert["kind"], alert["cause"], alert["cases"]) == ("clock", "machine", [])
    assert alert["change"] == pytest.approx(-0.2, abs=0.02) and alert["nodes"] == ["a"]
    benchfleet("alerts", "acknowledge", alert["id"])
    benchfleet("detect")
    assert [row["state"] for row in as_json("alerts", "list", "--all")] == ["acknowledged"]


@pytest.mark.parametrize("wander", [0, 0.02])
@pytest.mark.parametrize("later", [0, 2, 4])
def test_a_slower_clock_hides_no_regression_and_adds_nothing_to_it(measured, wander, later):
    alerts = measured({"p:sum": by_core(1.05, STEP + later), "p:same": by_core()}, slower, wander)
    assert max(row["change"] for row in alerts) == pytest.approx(0.05, abs=0.005)
    assert sorted((row["kind"], row["cases"]) for row in alerts) == [
        ("clock", []),
        ("regression", ["sum"]),
    ]


def test_work_that_memory_bounds_stays_in_seconds(measured):
    (alert,) = measured({"p:copy": by_memory(1.02)}, wander=0.04)
    assert alert["change"] == pytest.approx(0.02, abs=0.003) and "cycles" not in alert["summary"]


def test_a_step_from_before_the_clock_was_measured_stays(measured):
    found = measured({"p:sum": by_core(1.5, at=10)}, wander=0.02, has_clock=lambda day: day >= 20)
    assert [alert["change"] for alert in found] == [pytest.approx(0.5, abs=0.06)]


def test_comparing_nodes_says_how_much_is_clock(measured):
    measured({"p:sum": by_core()})
    measured({"p:sum": by_core(1.1, at=0)}, lambda day: 0.5, node="b")
    found = as_json("compare", "nodes", "a", "b")
    assert found["cases"][0]["cycles_change"] == pytest.approx(0.1, abs=0.01)
    assert "the clock gives +100.0%" in " ".join(found["differences"])
