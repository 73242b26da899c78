"""What each page shows of an uneven lab, and that its address keeps that view."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support import browser, uneven_lab
from support.browser import PHONE, choose, downloaded
from support.uneven_lab import FAILED_GATE, FORGE, LONE_CASE, READS, REVISIONS, SIGMOID


def address(tab):
    return parse_qs(urlsplit(tab.url).query)


def row(tab, text):
    return tab.get_by_role("row").filter(has_text=text).first


def charts(tab):
    return tab.get_by_test_id("stVegaLiteChart")


def test_fleet_hides_no_state_and_crowns_no_retired_node(visit):
    tab = visit("/fleet?feature=avx9000")
    expect(tab.get_by_text('feature "avx9000", which is not a choice')).to_be_visible()
    expect(tab.locator(".card", has_text="at matmul")).to_contain_text("A tie")
    expect(tab.get_by_text("Within 1%: twin-a, twin-b, twin-slow")).to_be_visible()
    expect(tab.get_by_text("Doubtful results on hybrid").first).to_be_visible()
    hybrid = row(tab, "drained, offline")
    expect(hybrid).to_contain_text(re.compile(r"0\.50× \?.*2 performance \+ 2 efficiency"))
    expect(row(tab, "After")).to_contain_text(re.compile(r"swapped.*0\.25×"))
    expect(row(tab, "codec")).to_contain_text("stream")  # A halving is worse than 50% more.
    expect(tab.get_by_role("link", name=f"Run {FAILED_GATE}, regressed")).to_be_visible()

    tab.get_by_text("identical together").click()
    expect(row(tab, "twin-a, twin-b, twin-slow")).to_contain_text("3 online")
    tab.get_by_text("rates", exact=True).click()
    expect(row(tab, "twin-a, twin-b, twin-slow")).to_contain_text("20.0 GFLOP/s")


@pytest.mark.full
def test_a_machine_shows_its_real_cache_sizes(visit):
    tab = visit("/machine?node=twin-slow")
    expect(tab.get_by_text("L1D 48KiB, L2 2MiB")).to_be_visible()


def test_no_card_cuts_off_its_figure(visit):
    for path, size in (("/machine?node=twin-a", {"width": 1280, "height": 720}), ("/", PHONE)):
        expect((lines := visit(path, size).locator(".card div")).first).to_be_visible()
        assert lines.evaluate_all("all => all.every(line => line.scrollWidth <= line.clientWidth)")


def test_machines_default_is_in_its_address_and_doubts_are_marked(visit):
    tab = visit("/machine")
    tab.wait_for_url(re.compile("node="))
    expect(tab.locator("h1")).to_have_text(address(tab)["node"][0])
    choose(tab, "Machine", "hybrid")
    expect(tab.locator(".card").first).to_contain_text("?")
    expect(tab.get_by_text("Doubtful: a busy neighbour").first).to_be_visible()
    expect(charts(tab).first.get_by_text("?").first).to_be_visible()


def test_swapping_the_baseline_keeps_the_comparison_and_its_report_has_every_family(visit):
    tab = visit("/compare?baseline=twin-a&node=hybrid")
    choose(tab, "Baseline", "hybrid")
    expect(charts(tab).get_by_text("speed against hybrid").first).to_be_visible()
    assert address(tab)["node"] == ["twin-a"]
    sent = downloaded(browser.drawn(tab), "one HTML file")
    assert all(case in sent for case in (*READS, *uneven_lab.PEAKS))
    assert "26.8 ms → 13.4 ms" in sent


@pytest.mark.full
def test_one_case_in_common_is_compared(visit):
    tab = visit("/compare?baseline=twin-a&node=lone")
    expect(charts(tab).get_by_text(LONE_CASE)).to_be_visible()


@pytest.mark.full
def test_instruction_sets_have_intervals_and_a_choice_of_baseline(visit):
    tab = visit("/compare?what=instruction+sets&on=twin-a")
    expect(row(tab, "avx2")).to_contain_text(re.compile(r"8\.00×7\.\d+× to 8\.\d+×"))
    choose(tab, "Baseline", "sse4.2")
    expect(row(tab, "avx2")).to_contain_text("2.00×")
    expect(row(tab, "avx2")).to_contain_text(SIGMOID)


@pytest.mark.full
def test_revisions_are_found_by_short_hashes_and_link_to_their_forge(visit):
    old, new = REVISIONS[0][:7], REVISIONS[30][:9]
    tab = visit(f"/compare?what=revisions&old_revision={old}&new_revision={new}")
    expect(row(tab, "regressed")).to_contain_text(re.compile(r"parse.*\+50\.0%.*1\.00 s1\.50 s"))
    commit = tab.get_by_role("link", name=f"revision {REVISIONS[30][:12]}")
    expect(commit).to_have_attribute("href", f"{FORGE}/commit/{REVISIONS[30]}")
    tab = visit(f"/compare?what=revisions&old_revision={old}&new_revision=elsewhere")
    expect(tab.get_by_text("one is from laptop, and the other from desktop")).to_be_visible()


@pytest.mark.full
def test_runs_are_picked_by_more_than_their_numbers(visit):
    tab = visit("/compare?what=runs")
    tab.get_by_test_id("stSelectbox").filter(has_text="From").get_by_role("combobox").click()
    expect(tab.get_by_role("option").first).to_have_text(re.compile(r"\d+ · \d{4}-.* · \w"))


def test_a_failed_gate_says_so_and_how_it_was_judged_even_on_a_phone(visit):
    expect(row(visit("/runs"), "gate")).to_contain_text("failed: regressed")
    tab = visit(f"/runs?run={FAILED_GATE}", PHONE)
    for heading in ("base", "head", "confidence", "threshold", "pairs"):
        expect(tab.get_by_role("columnheader", name=heading, exact=True)).to_be_attached()
    expect(row(tab, "regressed")).to_contain_text(re.compile(r"\+50\.0%.*1\.00 s1\.50 s.*90%"))
    expect(tab.get_by_role("cell", name="regressed", exact=True)).to_be_in_viewport(ratio=1)
    expect(charts(tab)).to_contain_text("+20%")
    expect(charts(tab)).not_to_contain_text("×")
    expect(tab.locator("a[href^='https://forge.invalid/demo/commit/']")).to_have_count(2)


def test_history_hints_at_an_older_step_and_shows_a_clicked_points_revision(visit):
    tab = visit("/history?case=parse&project=codec&node=laptop")
    expect(tab.get_by_text(re.compile(r"1 step came before.*\+50"))).to_be_visible()
    dots = charts(tab).first.locator("g.mark-symbol.role-mark").last.locator("path")
    commit = tab.get_by_role("link", name=f"Revision {REVISIONS[-100][:12]}")
    browser.click_dot(dots.first, commit)
    expect(commit).to_have_attribute("href", f"{FORGE}/commit/{REVISIONS[-100]}")
    sample = charts(tab).last.locator("g.mark-rect.role-mark path").first
    expect(sample).to_be_visible()
    assert sample.bounding_box()["height"] > 10


@pytest.mark.full
def test_historys_chart_has_room_on_a_phone(visit):
    tab = visit("/history?case=parse&project=codec&node=laptop", PHONE)
    expect(line := tab.locator("g.mark-line.role-mark").first).to_be_attached()
    assert line.bounding_box()["width"] > PHONE["width"] / 2


def test_a_projects_cases_are_sorted_by_recent_change_in_any_metric(visit):
    tab = visit("/projects?project=codec&last=400")
    cards = tab.locator(".trends a")
    expect(cards).to_have_text([re.compile(name) for name in ("stream.*worse", "parse", "steady")])
    assert cards.first.locator("img").evaluate("image => image.naturalWidth") > 0
    choose(tab, "Metric", "peak_memory")
    expect(cards).to_have_text([re.compile("1.00 MB")])
    cards.first.click()
    expect(tab.get_by_role("heading", name=re.compile("laptop.*1.00 MB"))).to_be_visible()


@pytest.mark.full
def test_a_long_table_keeps_its_links_on_every_page(visit):
    tab = visit("/machine?node=desktop")
    choose(tab, "Show", f"301 to {uneven_lab.WIDE + 1} of {uneven_lab.WIDE + 1}")
    expect(tab.get_by_role("link", name=f"case-{uneven_lab.WIDE - 1}")).to_be_attached()
