"""Compare's views of revisions and of runs, on projects whose machines ran different cases."""

import csv
import io
import re

import pytest
import streamlit as st
from playwright.sync_api import expect

from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.store.database import Database
from support import browser, histories, namesake_projects
from support.in_process import benchfleet
from support.namesake_projects import COMMITS, FORMULA, SLOWED, SUBJECT
from support.pages import page, ran, words


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    namesake_projects.fill(url := f"sqlite:///{tmp_path_factory.mktemp('namesakes')}/lab.db")
    return url


@pytest.fixture(autouse=True)
def _use_that_lab(filled, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", filled)
    yield
    st.cache_resource.clear()


def chosen(app, name):
    return app.selectbox(key=f"url:{name}").value


@pytest.mark.parametrize(
    ("what", "query", "arguments"),
    [
        ("revisions", {}, COMMITS[-2:]),
        ("revisions", {"on": "alpha", "only": "read"}, COMMITS[-2:]),
        ("revisions", {"project": "viewer"}, ["v1", "v2", "--project", "viewer"]),
        ("runs", {"new_run": "3"}, [2, 3]),
        ("runs", {"old_run": "4", "new_run": "5", "of": "codec"}, [4, 5]),
    ],
)
def test_the_verdict_is_the_commands_whatever_part_is_shown(what, query, arguments):
    verdict = benchfleet("compare", what, *arguments).stdout.splitlines()[-1]
    app = page("compare", what=what, **query)
    assert verdict.startswith("Verdict: regressed") and escape(verdict) in app.error[0].value
    assert not app.warning


def test_a_tags_cases_are_those_of_the_chosen_project():
    app = page("compare", what="revisions", project="codec", old_revision="v1", new_revision="v2")
    assert "Verdict: unchanged (1 unchanged)" in app.success[0].value
    app = ran(app.selectbox(key="url:project").select("viewer"))
    assert "Verdict: regressed (1 regressed)" in app.error[0].value and not app.warning


def test_runs_of_two_projects_open_on_the_worse():
    assert chosen(page("compare", what="runs", old_run="4", new_run="5"), "of") == "viewer"


def test_a_machine_with_only_one_side_is_named_and_does_not_open_the_view():
    app = page("compare", what="revisions", old_revision=COMMITS[-1], new_revision=COMMITS[-3])
    assert chosen(app, "on") == "zeta" and "no case on both sides: added" in words(app)
    app = page("compare", what="revisions", old_revision=COMMITS[0], new_revision=COMMITS[-3])
    assert "Verdict: unchanged" in app.success[0].value


def test_a_lab_of_one_machine_and_one_import_opens_on_its_revisions(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{tmp_path}/lab.db")
    with Database(url) as database:
        histories.store(database, histories.entries("parse", "a", histories.noisy(20, at19=0.5)))
    assert "Verdict: regressed" in page("compare").error[0].value


def stays_in_view(tab):
    """Scroll a table to its far corner, and return whether its heading and a name still show."""
    box = tab.locator(".scrolls").last
    box.scroll_into_view_if_needed()
    return box.evaluate(
        """box => {
            box.scrollTo(box.scrollWidth, box.scrollHeight);
            const frame = box.getBoundingClientRect();
            const heading = box.querySelector("th:last-child").getBoundingClientRect();
            const name = box.querySelector("tr:last-child td").getBoundingClientRect();
            return box.scrollTop > 0 && box.scrollLeft > 0 && Math.abs(heading.top - frame.top) < 2
                && Math.abs(name.left - frame.left) < 2 && name.width < frame.width / 2;
        }"""
    )


def test_a_regression_is_found_narrowed_downloaded_and_read_on_a_phone(filled):
    with browser.dashboard(filled) as (address, _), browser.chromium() as chromium:
        tab = chromium.new_page(base_url=address, viewport=browser.PHONE)
        tab.goto("/compare?what=revisions")
        verdict = browser.drawn(tab).get_by_test_id("stAlert")
        expect(verdict).to_contain_text(f"The worst is {SLOWED} on zeta: +50.1%")
        expect(tab.get_by_role("row").nth(1)).to_contain_text(f"{SLOWED}regressed")
        expect(tab.get_by_text(SUBJECT).last).to_be_visible()
        assert stays_in_view(tab)

        tab.set_viewport_size(browser.LAPTOP)
        browser.choose(tab, "Cases", "write")
        expect(tab.get_by_role("row")).to_have_count(2)
        browser.choose(tab, "Machine", "alpha: 1 unchanged")  # It has no such cases.
        expect(tab.get_by_role("row").nth(1)).to_contain_text("read/small")
        tab.wait_for_url(lambda url: "on=alpha" in url and "only=" not in url)
        expect(verdict).to_have_text([re.compile("Verdict: regressed")])

        rows = list(csv.DictReader(io.StringIO(browser.downloaded(tab, "CSV"))))
        assert len(rows) == 45 and float(rows[0]["change"]) == pytest.approx(0.5, abs=0.01)
        assert f"'{FORMULA}" in {row["case"] for row in rows}
        report = browser.downloaded(tab, "one HTML file")

        box = tab.get_by_test_id("stSelectbox").filter(has_text="From").get_by_role("combobox")
        box.click()
        box.fill("Change number 0")
        oldest = f"{COMMITS[0][:12]} · 2026-01-01 · main branch · Change number 0"
        tab.get_by_role("option", name=oldest).click()
        expect(verdict).to_contain_text("42 new")

        (tab := chromium.new_page(viewport=browser.PHONE)).set_content(report)
        for line in (SUBJECT, "measured at 2026-07-29 00:00 UTC", "Written at 20"):
            expect(tab.get_by_text(line)).to_be_visible()
        expect(tab.locator(".scrolls").last).to_be_hidden()
        tab.locator("summary").click()  # The unchanged cases, which make the longer table.
        assert stays_in_view(tab)
