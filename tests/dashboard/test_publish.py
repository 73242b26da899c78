"""The static site of `benchfleet publish`."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from support import browser
from support.in_process import benchfleet
from support.uneven_lab import FORGE, REVISIONS


@pytest.fixture
def lab(uneven_file, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{shutil.copy(uneven_file, tmp_path)}")


@pytest.mark.full
def test_a_site_is_browsed_from_its_files_alone(lab, tmp_path):
    benchfleet("publish", site := tmp_path / "site")
    pages = {path.name: path.read_text() for path in site.glob("*.html")}
    linked = {link for text in pages.values() for link in re.findall('href="([^"]*)"', text)}
    assert {link for link in linked if not link.startswith("https://forge")} == set(pages)
    assert not any("<script" in text for text in pages.values())
    with browser.chromium() as chromium:
        (tab := chromium.new_page()).goto((site / "index.html").as_uri())
        tab.get_by_role("link", name="codec").click()
        tab.get_by_role("link", name=re.compile("stream.*worse")).click()
        expect(tab.locator(f"svg a[href='{FORGE}/commit/{REVISIONS[-1]}']")).to_be_visible()
        tab.get_by_role("link", name="Regressions").click()
        expect(tab.get_by_text(re.compile("stream -.*open, in codec"))).to_be_visible()
        tab.get_by_role("link", name="Machines").click()
        tab.get_by_role("link", name="hybrid").click()
        expect(tab.get_by_role("cell", name="doubtful").first).to_be_visible()


def test_publishing_again_removes_old_pages_and_keeps_other_files(lab, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "about.html").write_text("ours")
    benchfleet("publish", site, "--project", "codec", "--project", "wide")
    benchfleet("publish", site, "--project", "codec")
    assert (site / "about.html").read_text() == "ours"
    assert not any(re.search("case-17|twin-a", page.read_text()) for page in site.glob("*.html"))


def test_somebody_elses_index_is_not_replaced(lab, tmp_path):
    (tmp_path / "index.html").write_text("ours")
    assert "did not write" in benchfleet("publish", tmp_path, status=2).stderr
    assert (tmp_path / "index.html").read_text() == "ours"


def test_an_unknown_project_is_named(lab, tmp_path):
    assert '"kodec"' in benchfleet("publish", tmp_path, "--project", "kodec", status=2).stderr


def test_names_stay_text_and_inside_the_folder(tmp_path):
    rows = "case,value,unit\n<script>x</script>,1,s\n../../out,2,s\nA,1,s\na,1,s\n"
    (file := tmp_path / "results.csv").write_text(rows)
    benchfleet("import", file, "--project", "mine")
    benchfleet("publish", site := tmp_path / "deep/site")
    assert len(list(site.glob("case-*.html"))) == 4
    assert {path.parent for path in tmp_path.rglob("*.html")} == {site}
    assert not any("<script" in page.read_text() for page in site.glob("*.html"))
