"""The slower and faster bars of an HTML report."""

import re
from types import SimpleNamespace

import pytest

from benchfleet.orchestrator.model.speeds import Speed, Speeds
from benchfleet.orchestrator.reports import html
from benchfleet.orchestrator.reports.speeds import speed_table
from benchfleet.orchestrator.reports.table import Table, field

MIDDLE = 100


def test_a_speed_under_one_is_drawn_on_the_slower_side():
    speeds = Speeds([Speed("x", "a", 0.5, 0.4, 0.6), Speed("y", "a", 2)])
    report = html.document("Speeds", [speed_table(speeds, "", ("case", "node"))])
    slower, faster = map(float, re.findall(r'cx="([\d.]+)"', report))
    assert slower < MIDDLE < faster


@pytest.mark.parametrize(
    "row", [{"change": 9.0, "low": 8.0, "high": 10.0}, {"value": 0.003, "unit": "s"}]
)
def test_changes_and_times_are_not_drawn_as_speeds(row):
    report = html.document("Verdicts", [Table([SimpleNamespace(**row)], list(map(field, row)))])
    assert "<svg" not in report and "faster" not in report
