"""History, Projects, Regressions and the static site, on a project with many troubles."""

import re
import shutil

import pytest
import streamlit as st
from playwright.sync_api import expect

from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.store.database import Database
from support import browser, troubled_project
from support.in_process import benchfleet
from support.pages import page, words
from support.troubled_project import COMMITS, OLD_STEP, SECRET


@pytest.fixture(scope="module")
def troubled_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("troubled") / "lab.db"
    with Database(f"sqlite:///{path}") as database:
        troubled_project.fill(database)
    return path


@pytest.fixture(autouse=True)
def url(troubled_file, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", url := f"sqlite:///{shutil.copy(troubled_file, tmp_path)}")
    yield url
    st.cache_resource.clear()


def test_history_opens_on_a_case_and_a_node_that_have_one():
    app = page("history")
    assert [box.value for box in app.selectbox[:2]] == ["parser", "load"]
    assert app.multiselect[0].value == ["ci"]
    assert app.get("vega_lite_chart")


def test_history_says_that_a_case_is_failing():
    (error,) = page("history", case="unicode", metric="memory").error
    assert "no value in the last 8 results" in error.value


def test_a_link_to_an_old_result_reaches_back_to_it():
    with Lab() as lab:
        (old,) = (alert.worst for alert in lab.alerts.find() if alert.cases == ["load"])
    app = page("history", case="load", result=str(old.first.result))
    assert not app.warning
    assert f"Revision {COMMITS[OLD_STEP][:12]}" in words(app)


@pytest.mark.parametrize("style", ["grid", "list"])
def test_projects_opens_where_the_troubles_are(style):
    shown = words(page("projects", **{"as": style}))
    assert "6 cases: 1 broken, 3 worse, 5 with an open alert" in shown
    assert "which direction is better is not known" in shown


def test_a_healthy_machines_grid_points_to_the_troubled_one():
    assert "projects?project=parser&amp;node=ci" in words(page("projects", node="bench"))


def test_regressions_opens_on_decided_alerts_if_none_is_open():
    with Lab() as lab:
        for alert in lab.alerts.find():
            lab.alerts.update(alert.id, "acknowledged", None)
    shown = words(page("regressions"))
    assert "There are no open alerts" in shown and "tokenize" in shown


def test_the_site_has_no_side_branch_and_no_output_of_a_failure(tmp_path):
    benchfleet("publish", site := tmp_path / "site")
    pages = {path.name: path.read_text() for path in site.glob("*.html")}
    assert not re.search(f"draft|laptop|{SECRET}", "".join([*pages, *pages.values()]))
    linked = {link for text in pages.values() for link in re.findall('href="([^"]*)"', text)}
    assert linked == set(pages)


def test_a_click_shows_at_once_on_a_laptop_and_the_site_suits_a_phone(url, tmp_path):
    benchfleet("publish", site := tmp_path / "site", "--last", "30")
    with browser.dashboard(url) as (address, _), browser.chromium() as chromium:
        tab = chromium.new_page(viewport=browser.LAPTOP)
        tab.goto(f"{address}/history?case=quality&last=30")
        expect(browser.drawn(tab).get_by_text("points (direction not known)")).to_be_visible()
        dots = tab.locator("g.mark-symbol.role-mark").last.locator("path")
        for place in (3, 12):
            revision = tab.get_by_text(f"Revision {COMMITS[place - 30][:12]}")
            browser.click_dot(dots.nth(place), revision)
            expect(revision).to_be_in_viewport(ratio=1)
            browser.drawn(tab)

        tab = chromium.new_page(viewport=browser.PHONE)
        tab.goto((site / "index.html").as_uri())
        expect(tab.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(
            ["parser", "18", "1", "3", "3"]
        )
        tab.get_by_role("link", name="Regressions").click()
        tab.get_by_role("link", name=re.compile(r"^load \+")).click()
        step = re.compile(rf"\+\d\d\.\d% worse at {COMMITS[OLD_STEP][:12]}")
        expect(tab.get_by_role("listitem")).to_contain_text(step)
        assert min(label.bounding_box()["height"] for label in tab.locator("svg text").all()) > 11
        assert tab.evaluate("document.documentElement.scrollWidth") <= browser.PHONE["width"]


def test_a_grid_points_to_the_metrics_that_have_alerts():
    assert "Trouble in time" in words(page("projects", metric="memory"))
    assert "Trouble in" not in words(page("projects"))
