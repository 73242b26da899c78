"""The slower and faster bars of an HTML report."""

import re

import pytest

from benchfleet.orchestrator.reports import html
from benchfleet.orchestrator.reports.sheet import Sheet, field
from benchfleet.orchestrator.views.standings import ratio_columns

MIDDLE = 100


def test_a_speed_under_one_is_drawn_on_the_slower_side():
    rows = [{"value": 0.5, "low": 0.4, "high": 0.6}, {"value": 2, "low": None, "high": None}]
    report = html.document("Speeds", [Sheet(rows, ratio_columns("speed"))])
    slower, faster = map(float, re.findall(r'cx="([\d.]+)"', report))
    assert slower < MIDDLE < faster


@pytest.mark.parametrize(
    "row", [{"change": 9.0, "low": 8.0, "high": 10.0}, {"value": 0.003, "unit": "s"}]
)
def test_changes_and_times_are_not_drawn_as_speeds(row):
    report = html.document("Verdicts", [Sheet([row], [field(name) for name in row])])
    assert "<svg" not in report and "faster" not in report
