"""Fleet, Compare and Machine in a browser, on machines with unlike cores and revisions."""

import re

import pytest
from playwright.sync_api import expect

from benchfleet.orchestrator.store.database import Database
from support import browser, uneven_lab
from support.in_process import as_json


@pytest.fixture(scope="module", autouse=True)
def _unlike_machines(served):
    with Database(served[0]) as database, database.writing() as transaction:
        uneven_lab.add_unlike_machines(transaction)


def row(tab, text):
    return tab.get_by_role("row").filter(has_text=text).first


def test_the_pages_and_the_command_agree_on_unlike_machines(visit):
    tab = visit("/fleet?rows=identical+together")
    expect(row(tab, "2 of 8")).to_contain_text(re.compile(r"^limited.*1\.50×"))
    card = tab.locator(".card", has_text="Fastest at zip")
    expect(card).to_contain_text("whole1.50× as fast as limited")

    card.get_by_role("link").click()
    expect(tab.get_by_text("These machines have 1 broken result")).to_be_visible()
    expect(row(tab, "microcode")).to_have_text(re.compile(r"0x2\s*0x1"))
    expect(row(tab, "cores used")).to_have_text(re.compile(r"2\s*8"))
    tab.get_by_text("As a table, with the values").click()
    expect(row(tab, "3.00 s → 2.00 s")).to_contain_text("1.50×")
    (case,) = as_json("compare", "nodes", "limited", "whole", "pack", status=4)["cases"]
    assert (case["base"], case["head"]) == (3, 2)

    tab = visit("/machine?node=whole", browser.PHONE)
    expect(tab.get_by_test_id("stVegaLiteChart").get_by_text("peak 30.0 GFLOP/s")).to_be_attached()
    roofs = "Example Card copies memory at 2.00 TB/s. Its roofs are its fastest products: "
    expect(tab.get_by_text(f"{roofs}f32 30.0 TFLOP/s, bf16 600 TFLOP/s")).to_be_attached()


@pytest.mark.full
def test_a_filter_keeps_the_order_and_warns_of_nothing(visit):
    tab = visit("/fleet?sort=zip&scope=per+machine")
    expect(row(tab, "2 of 8")).to_contain_text("on 2 cores")
    tab.get_by_test_id("stMultiSelect").first.get_by_role("combobox").click()
    tab.get_by_role("option", name="aarch64").click()  # No such machine has run `zip`.
    expect(tab.locator(".card")).to_have_count(0)
    tab.keyboard.press("Escape")
    tab.get_by_text("per core").first.click()
    tab.wait_for_url(re.compile("scope=per.core"))
    assert "sort=zip" in browser.drawn(tab).url
    tab.get_by_text("rates", exact=True).click()
    expect(tab.get_by_role("columnheader", name="f32 gemm, one core")).to_be_visible()
    expect(browser.drawn(tab).get_by_text("not a choice here")).to_have_count(0)
