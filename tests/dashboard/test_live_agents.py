"""Runs and gates on a real fleet, watched in a browser that never reloads the page."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support import browser, needs
from support.commands import BENCHFLEET, as_json, wait_until
from support.lab import Lab
from support.projects import Repo, values

# Each round waits for its turn, so the test decides when a run moves on.
HELD = """project = "demo"
[[suite]]
name = "held"
kind = "report"
command = "sh wait_for_turn.sh && cp values.csv {output}"
"""
WAIT_FOR_TURN = """until [ -e {folder}/go ] || rm {folder}/turn 2>/dev/null; do sleep 0.1; done"""
LIBRARY = """def parse():
    return header(), sum(range(3000))
def header():
    return sum(range(10))
"""
PYTHON_PROJECT = {
    "benchfleet.toml": 'project = "codec"\n[[suite]]\nname = "py"\nkind = "python"\n',
    "benchmarks/bench_lib.py": "import lib\ndef bench_parse():\n    return lib.parse\n",
    "lib.py": LIBRARY,
}


@pytest.fixture
def fleet(tmp_path, home, monkeypatch):
    """A fleet, as yet without agents."""
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as lab:
        monkeypatch.setenv("BENCHFLEET_DB", lab.url)
        lab.serve()
        yield lab


@contextmanager
def watching(lab, path):
    with browser.dashboard(lab.url) as (address, _), browser.chromium() as chromium:
        tab = chromium.new_page(base_url=address, viewport=browser.LAPTOP)
        tab.goto(path)
        yield browser.drawn(tab)
        expect(tab.get_by_test_id("stException")).to_have_count(0)


@contextmanager
def never_reloaded(tab):
    tab.evaluate("window.isFirstLoad = true")
    yield
    assert tab.evaluate("window.isFirstLoad")


def test_a_run_is_started_from_the_page_and_watched_to_its_results(fleet, tmp_path):
    waiting = WAIT_FOR_TURN.format(folder=tmp_path)
    files = {"benchfleet.toml": HELD, "wait_for_turn.sh": waiting, "values.csv": values(parse=1)}
    project = Repo(tmp_path / "project", files)
    project.git("checkout", "-b", "stable")
    project.commit({"values.csv": values(parse=7)})
    project.git("checkout", "main")
    fleet.join("near", "--allow-projects", "--label", "rack=a")
    fleet.join("far", "--allow-projects", "--label", "rack=b")
    fleet.wait_online("near", "far")
    with watching(fleet, "/runs?show=new+run") as tab, never_reloaded(tab):
        tab.get_by_label("Nodes", exact=True).fill("rack=a")
        tab.get_by_label("Its branch").fill("stable")
        tab.get_by_role("button", name="Start now").click()
        expect(tab.get_by_text('the branch "stable" needs a repository').first).to_be_visible()
        assert as_json("runs") == []

        tab.get_by_label("A project's git URL").fill(project.folder.as_uri())
        tab.get_by_role("button", name="Start now").click()
        expect(tab.get_by_text("measure · running")).to_be_visible()
        # While a page is redrawn, it can hold both the old element and the new one.
        job = tab.get_by_role("row", name=re.compile("^near")).last
        log = tab.get_by_test_id("stCode").last
        expect(job).to_contain_text("0/?")
        expect(log).not_to_contain_text("round 1:")

        (tmp_path / "turn").touch()  # The suite's cases are listed.
        expect(job).to_contain_text("1/6")
        expect(log).to_contain_text("round 1:")
        (tmp_path / "turn").touch()  # They are measured once.
        expect(job).to_contain_text("2/6")
        expect(tab.get_by_role("heading", name="Results so far")).to_be_visible()

        (tmp_path / "go").touch()
        expect(tab.get_by_text("measure · done")).to_be_visible()
        expect(log).to_contain_text("round 6:")
        expect(tab.get_by_role("row", name="held/parse")).to_contain_text("7.00 s")
        expect(tab.get_by_role("button", name="Cancel")).to_have_count(0)
    assert [job["node"] for job in as_json("runs")[0]["jobs"]] == ["near"]


@pytest.mark.full
def test_a_watched_gate_gains_its_profile_and_the_two_link_to_each_other(fleet, tmp_path):
    project = Repo(tmp_path / "project", PYTHON_PROJECT)
    project.edit("lib.py", "range(10)", "range(30_000)")
    fleet.join("near", "--allow-projects")
    fleet.wait_online("near")
    command = [BENCHFLEET, "gate", "--base", "main"]
    with (
        watching(fleet, "/runs") as tab,
        subprocess.Popen(command, cwd=project.folder, env=os.environ) as gate,
    ):
        tab.get_by_role("link", name=re.compile("^Run 1, ")).click()
        expect(tab.get_by_text(re.compile("gate · (queued|running)"))).to_be_visible()
        with never_reloaded(tab):
            assert wait_until(gate.poll, seconds=600) == 1
            expect(tab.get_by_text("gate · failed: regressed")).to_be_visible()
            expect(tab.locator(".flames")).to_contain_text("header")
            expect(tab.get_by_role("row", name=re.compile("^header"))).to_contain_text("blamed")
        tab.get_by_role("link", name="Profiled in run 2").click()
        expect(tab.get_by_text("profile · done")).to_be_visible()
        expect(tab.locator(".flames")).to_contain_text("header")
        tab.get_by_role("link", name="Profile of run 1").click()
        expect(tab.get_by_role("heading", name="Run 1", exact=True)).to_be_visible()
