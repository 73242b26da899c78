"""What Projects and the site say of a project, and what detection says of values of zero."""

import io
from csv import DictReader

import pytest

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import FIRST, Metric
from benchfleet.orchestrator.analysis.zeros import find_zero_steps
from benchfleet.orchestrator.model.options import CompareOptions
from benchfleet.orchestrator.model.trends import Movement
from benchfleet.orchestrator.reports import csv, trend_grid, trends
from benchfleet.orchestrator.reports.results import history_table
from benchfleet.orchestrator.store.database import Database
from support import troubled_project
from support.histories import PLAIN, WIDE, entries, noisy, store
from support.simulation import lab_of
from support.troubled_project import BROKE_AT, COMMITS, OLD_STEP


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Database(f"sqlite:///{tmp_path_factory.mktemp('troubled')}/lab.db") as database:
        troubled_project.fill(database)
        yield lab_of(database)


def shown(lab, case, metric=FIRST):
    found = lab.trends.of("parser", "ci", metric, 100)
    return [trend for trend in found if trend.latest.case == case]


def test_a_regression_on_one_of_two_alternating_cpus_is_shown(lab):
    movements = {trend.variant: trend.movement for trend in shown(lab, "tokenize")}
    assert movements == {"Wide": Movement.WORSE, "Plain": Movement.STEADY}


def test_a_cpu_that_was_replaced_long_ago_is_not_shown(database):
    old, new = entries("a", "n", noisy(10), cpu=WIDE), entries("a", "n", noisy(8), 10, cpu=PLAIN)
    store(database, old, new)
    (trend,) = lab_of(database).trends.of("demo", "n", FIRST, 8)
    assert (trend.latest.cpu_name, trend.variant) == ("Plain", "")


@pytest.mark.parametrize(
    ("case", "text"), [("stream", "-100.0% worse"), ("retries", "from 0, worse")]
)
def test_a_step_to_zero_or_from_it_is_worse_and_has_an_alert(lab, case, text):
    (trend,) = shown(lab, case)
    assert trends.change_text(trend) == text
    assert case in lab.alerts.get(trend.alerted[0].alert).cases


def test_an_alert_on_a_rise_from_zero_has_a_cause_and_closes_by_itself(database):
    lab, count = lab_of(database), Metric("value", "1")
    rising = entries("errors", "a", [0] * 6 + [4] * 3, metric=count)
    spared = entries("errors", "b", [0] * 9, metric=count)
    lab.detection.in_series(store(database, rising, spared).series)
    (alert,) = map(lab.alerts.with_cause, lab.alerts.find())
    assert (alert.summary, alert.cause.kind) == ("errors 0 → 4 on a", "machine")
    assert alert.change is None  # JSON has no infinity.
    lab.detection.in_series(
        store(database, entries("errors", "a", [0] * 3, 9, metric=count)).series
    )
    assert lab.alerts.get(alert.id).state == "fixed"


@pytest.mark.parametrize(
    "values", [[5, 5, 5, 0, 5, 5, 5], [0, 1, 0, 0, 0, 1, 1, 1, 0, 1], [-1, -1, -1, 0, 0, 0], []]
)
def test_a_stray_zero_or_a_flickering_count_is_no_step(values):
    assert not find_zero_steps(values)


@pytest.mark.parametrize("metric", [FIRST, "memory"])
def test_a_case_that_keeps_failing_comes_first_in_every_metric(lab, metric):
    first = lab.trends.of("parser", "ci", metric, 100)[0]
    assert (first.latest.case, first.is_broken) == ("unicode", True)
    assert (first.outage.count, first.outage.first_revision) == (8, COMMITS[BROKE_AT])


def test_a_case_that_has_only_failed_is_shown_until_it_works(database):
    failure = Entry("a", next(entries("a", "n", [1])).origin, status=Status.FAILED)
    store(database, [failure])
    (trend,) = lab_of(database).trends.of("demo", "n", FIRST, 100)
    assert (trends.latest_text(trend), trend.points) == ("failed", [])
    store(database, entries("a", "n", [2], 1))
    (trend,) = lab_of(database).trends.of("demo", "n", FIRST, 100)
    assert (trends.latest_text(trend), trend.outage) == ("2.00 s", None)


def test_an_open_alert_shows_although_its_step_came_before_the_results(lab):
    (trend,) = shown(lab, "load")
    assert trend.movement == Movement.STEADY and trend.needs_attention
    around = lab.histories.around(lab.alerts.get(trend.alerted[0].alert))
    assert [row.point.revision for row in around if row.step] == [COMMITS[OLD_STEP]]


def test_a_change_with_no_known_direction_is_not_called_worse(lab):
    (trend,) = shown(lab, "quality")
    assert trend.movement == Movement.CHANGED
    assert "worse" not in trend_grid.draw([trend], lambda _: "")
    assert "which direction is better is not known" in trends.notes(trend)


def test_a_small_amount_of_memory_has_its_real_ratio_everywhere(lab):
    (trend,) = shown(lab, "load", "memory")
    options = CompareOptions(patterns=("load",), metrics=("memory",))
    (case,) = lab.comparisons.compare("revisions", (COMMITS[0], COMMITS[-1]), options).cases
    assert [trend.change, case.change] == pytest.approx([188 / 98 - 1] * 2)
    assert (trend.movement, case.verdict) == (Movement.STEADY, "unchanged")
    assert trends.notes(trend) == [case.reason]


def test_a_case_that_is_no_longer_measured_says_when_it_last_was(database):
    store(database, entries("gone", "n", [1]), entries("kept", "n", [1], 60))
    found = lab_of(database).trends.of("demo", "n", FIRST, 100)
    assert list(map(trends.notes, found)) == [["last measured on 2026-01-01"], []]


def test_troubled_nodes_come_first_and_one_without_history_is_left_out(lab):
    assert list(lab.trends.nodes_of("parser").items()) == [("ci", True), ("bench", False)]


@pytest.mark.parametrize(
    ("steps", "movement"),
    [
        ({"at29": 1}, Movement.WORSE),
        ({"at28": 1}, Movement.WORSE),
        ({"at29": 0.3}, Movement.STEADY),  # A quiet series' first spike may be as large.
        ({"at10": 1, "at11": -0.5, "at29": 1}, Movement.STEADY),  # It has strayed as far before.
    ],
)
def test_a_latest_result_far_beyond_the_noise_is_not_shown_as_steady(database, steps, movement):
    store(database, entries("parse", "n", noisy(30, sigma=0.002, **steps)))
    (trend,) = lab_of(database).trends.of("demo", "n", FIRST, 100)
    assert trend.movement == movement


def test_a_history_tells_alternating_cpus_apart_in_its_table_and_its_csv(lab):
    series = lab.histories.series_of("parser", "tokenize")
    table = history_table(lab.histories.timeline(series, None))
    csv.write(table, written := io.StringIO())
    rows = DictReader(io.StringIO(written.getvalue()))
    assert {row["cpu_name"] for row in rows} == {"Wide", "Plain"}
    assert "cpu" in [column.title for column in table.columns]
