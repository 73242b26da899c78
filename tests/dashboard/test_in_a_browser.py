"""The dashboard's three questions, answered by clicking in Chromium."""

import csv
import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support import browser, fleets, needs
from support.browser import downloaded
from support.commands import BENCHFLEET, as_json


@contextmanager
def visit(url):
    with browser.dashboard(url) as (address, _), browser.chromium() as chromium:
        tab, asked = chromium.new_page(base_url=address, viewport=browser.LAPTOP), []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto("/")
        yield browser.drawn(tab)
        assert [
            url for url in asked if url.startswith("http") and not url.startswith(address)
        ] == []


def follow(tab, name):
    tab.get_by_role("link", name=name).first.click()
    return browser.drawn(tab)


@pytest.mark.full
def test_on_a_fleet_of_fifty(fleet_file):
    with visit(f"sqlite:///{fleet_file}") as tab:
        expect(tab.get_by_text("49 of 50 nodes are online")).to_be_visible()
        expect(tab.get_by_text("node-49 is offline")).to_be_visible()
        with tab.expect_download() as waiting:
            tab.locator(".st-key-download-fleet-csv").get_by_role("button").first.click()
        with waiting.value.path().open(encoding="utf-8-sig") as file:
            names = {row["name"] for row in csv.DictReader(file)}
        assert len(names) == 50 and {"<b>x</b>", "'=1+1"} <= names

        card = tab.locator(".card", has_text="Fastest at matmul")
        expect(card).to_contain_text(fleets.FASTEST_AT_MATMUL)
        card.get_by_role("link").click()
        expect(tab.get_by_role("cell", name=re.compile("avx512f")).first).to_be_visible()
        sent = downloaded(tab, "one HTML file")
        assert fleets.FASTEST_AT_MATMUL in sent and not re.search("src=|href=|<script", sent)

        follow(follow(tab, "Fleet"), re.compile("sigmoid"))
        expect(tab.get_by_text("Likely cause: the code")).to_be_visible()
        expect(tab.get_by_text(re.compile(r"When: \d{4}-"))).to_be_visible()
        expect(tab.get_by_text(re.compile("Where: .*more"))).to_be_visible()

        follow(tab, "Whole history")
        expect(tab.get_by_role("heading", name="History")).to_be_visible()
        before = tab.url
        tab.locator("g.mark-symbol.role-mark").last.locator("path").last.click(force=True)
        tab.wait_for_url(lambda now: now != before)
        expect(browser.drawn(tab).get_by_role("link", name="Run 365")).to_be_visible()


@pytest.mark.full
def test_from_empty_to_one_real_run(tmp_path):
    with visit(f"sqlite:///{tmp_path}/new.db") as tab:
        expect(tab.get_by_text("benchfleet run")).to_be_visible()
        tab.goto("/runs?show=new+run&cases=bandwidth/read/16KiB+unary/sigmoid/f32/3840")
        tab.get_by_role("button", name="Start now").click()
        expect(tab.get_by_text(re.compile("measure · done"))).to_be_visible(timeout=240_000)
        follow(tab, "Fleet")
        results = as_json("results", "--db", f"sqlite:///{tmp_path}/new.db")
        disturbed = any(result["doubt"] for result in results)  # As it may be by other tests.
        health = "has doubtful results" if disturbed else "nothing needs attention"
        expect(tab.get_by_text(health)).to_be_visible()
        expect(tab.get_by_text("No alert is open")).to_be_visible()
        follow(tab, "Machine")
        expect(tab.get_by_role("cell", name="GB/s").first).to_be_visible()
        follow(tab, "History")
        expect(tab.get_by_test_id("stVegaLiteChart")).to_have_count(2)  # With the raw samples.


@pytest.mark.parametrize(("flags", "read_only"), [([], True), (["--allow-writes"], False)])
def test_off_loopback_it_is_read_only_unless_asked(flags, read_only):
    command = [*needs.namespaces(), BENCHFLEET, "dashboard", "--no-browser", "--host", "0.0.0.0"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as server:
        said = server.stderr.readline()
        server.kill()
    assert "The dashboard is at" in said and ("read-only" in said) == read_only
