"""The Checks page, and a fault on the pages that lead to it."""

import pytest
import streamlit as st

from support.pages import page, words
from support.simulated_parts import CheckedFleet

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_faulty_part_comes_first_and_shows_on_the_other_pages(
    database, database_url, monkeypatch
):
    monkeypatch.setenv("BENCHFLEET_DB", database_url)
    st.cache_resource.clear()
    assert "benchfleet check" in words(page("checks"))
    fleet = CheckedFleet(database, [f"n{number}" for number in range(14)])
    fleet.nodes["n9"].costs = {"core/2/clock": 1.2}
    run = fleet.check(parts=("cores",), soak=60).run
    shown = words(page("checks"))
    assert "1 faulty, 13 ok" in shown.replace("\\", "") and "The parts of n9" in shown
    assert "core 2" in words(page("fleet")) and "core 2" in words(page("machine", node="n9"))
    assert "core 2" in words(page("runs", run=str(run)))
