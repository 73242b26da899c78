"""What the Fleet page says of small made-up labs."""

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchfleet.orchestrator.store.database import Database
from support.latest_results import add, join

CASES = [f"matmul/peak/{dtype}" for dtype in ("f32", "f64", "s8")]


@pytest.fixture(autouse=True)
def _forget_the_database():
    yield
    st.cache_resource.clear()


def fleet_page():
    script = "from benchfleet.dashboard import frame; frame.draw('fleet')"
    app = AppTest.from_string(script, default_timeout=120).run()
    assert not app.exception, app.exception
    return app


def test_the_fastest_node_is_named_and_so_is_a_node_that_is_left_out():
    with Database() as database, database.writing() as transaction:
        for node in ("a", "b"):
            add(transaction, node, [*CASES, "matmul/gemm/f32/64x64x64"])
        add(transaction, "c", CASES, bare=True)
        add(transaction, "fast", CASES, 2)
        add(transaction, "odd", ["matmul/gemm/f64/64x64x64"], 9)
    app = fleet_page()
    captions = "\n".join(caption.value for caption in app.caption)
    assert app.metric[0].value == "fast"
    assert "odd from matmul" in captions and "Not ranked: odd" in captions


def test_a_fleet_that_has_measured_nothing_gets_no_all_clear():
    with Database() as database, database.writing() as transaction:
        join(transaction, "a", "b")
    app = fleet_page()
    assert "Nothing is measured yet on a, b" in app.info[0].value
    assert not any("nothing needs attention" in message.value for message in app.success)
