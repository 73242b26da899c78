"""Every page's CSV files hold numbers that a spreadsheet can sort, and all the rows."""

import csv
import io
import re

import pytest
import streamlit as st

from benchfleet.dashboard import tables
from benchfleet.dashboard.frame import PAGES
from support import uneven_lab
from support.pages import page

# A figure as people read it: 1.25 µs, +3.1%, 2.00×, 1,024, "1 to 2", "a, b and 3 more".
_FOR_PEOPLE = re.compile(
    r"'?[-+±≤ ]*[\d.,]+(%|×| [pnµmkMGTP]?(s|B|\w*/s)\b)( \?| \(.*| to .*| → .*)?"
    r"|\d+(,\d{3})+|\d+ ?(of|/) ?\d+|.* and \d+ more"
)
VIEWS = [
    *((name, {}) for name in PAGES),
    ("fleet", {"figures": "rates"}),
    ("fleet", {"rows": "identical together"}),
    ("fleet", {"rows": "identical together", "figures": "rates"}),
    ("compare", {"baseline": "twin-a", "node": "hybrid"}),
    ("compare", {"what": "a feature"}),
    ("compare", {"what": "instruction sets", "on": "twin-a"}),
    ("compare", {"what": "revisions"}),
    ("machine", {"node": "twin-slow"}),
    ("projects", {"project": "codec", "as": "list", "last": "400"}),
    ("history", {"project": "codec", "case": "parse", "node": "laptop"}),
    ("runs", {"run": str(uneven_lab.FAILED_GATE)}),
    ("runs", {"show": "new run"}),
]


@pytest.fixture
def files_of(uneven_file, monkeypatch):
    """Draws a page, and returns the rows of each CSV file that it offers."""
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{uneven_file}")
    offered = {}
    monkeypatch.setattr(tables, "download", lambda _, make, file, *__: offered.update({file: make}))

    def draw(name, **query):
        offered.clear()
        page(name, **query)
        texts = {file: make() for file, make in offered.items() if file.endswith(".csv")}
        return {
            file: list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
            for file, text in texts.items()
        }

    yield draw
    st.cache_resource.clear()


@pytest.mark.parametrize(("name", "query"), VIEWS)
def test_no_figure_is_written_for_people(files_of, name, query):
    faults = {
        (file, column): cell
        for file, rows in files_of(name, **query).items()
        for row in rows
        for column, cell in row.items()
        # A speed's basis is a description, whose figures have columns of their own.
        if not column or (_FOR_PEOPLE.fullmatch(cell) and column != "basis")
    }
    assert not faults


def test_a_cases_speed_comes_with_both_machines_values(files_of):
    for row in files_of("compare", baseline="twin-a", node="hybrid")["family.csv"]:
        assert float(row["base_result"]) / float(row["result"]) == pytest.approx(
            float(row["value"])
        )


def test_a_file_has_the_rows_of_all_a_tables_pages(files_of):
    assert len(files_of("machine", node="desktop")["results.csv"]) > uneven_lab.WIDE
    trends = files_of("projects", project="wide", **{"as": "list"})["trends.csv"]
    assert len(trends) == uneven_lab.WIDE
