"""A button acts on what is shown, once; and a page keeps up with the runs that it shows."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import runs, tables
from benchfleet.orchestrator.store.database import Database
from support import browser
from support.in_process import as_json, benchfleet


def queued(*patterns):
    benchfleet("run", "--no-wait", "--built-in", *patterns)
    return as_json("runs")[0]["id"]


def change(statement):
    with Database() as database, database.writing() as transaction:
        transaction.execute(statement)


def test_a_pattern_typed_without_enter_is_run_once_by_a_double_click(visit):
    before = as_json("runs")[0]["id"]
    tab = visit("/runs?show=new+run&cases=unary/tanh")
    tab.get_by_label("Cases", exact=True).fill("bandwidth/copy/16KiB")
    tab.get_by_role("button", name="Start now").dblclick(delay=60)
    expect(tab.get_by_role("heading", name=f"Run {before + 1}")).to_be_visible()
    new = [run for run in as_json("runs") if run["id"] > before]
    assert [run["request"]["patterns"] for run in new] == [["bandwidth/copy/16KiB"]]


def test_remove_asks_first_and_spares_a_schedule_that_was_added_meanwhile(visit):
    benchfleet("schedule", "add", "nightly", "--cron", "@daily")
    tab = visit("/runs?show=schedules")
    benchfleet("schedule", "add", "a-colleagues", "--cron", "@daily")
    tab.get_by_role("button", name="Remove").click()
    expect(tab.get_by_text('Remove the schedule "nightly"')).to_be_visible()
    assert len(as_json("schedule")) == 2
    tab.get_by_role("button", name="Yes, remove it").dblclick(delay=60)
    expect(tab.get_by_role("cell", name="nightly")).to_have_count(0)
    assert [schedule["name"] for schedule in as_json("schedule")] == ["a-colleagues"]


@pytest.mark.full
def test_a_schedule_is_added_on_a_phone_with_what_was_typed_for_a_run(visit):
    tab = visit("/runs?show=new+run", browser.PHONE)
    tab.get_by_label("A project's git URL").fill("https://forge.invalid/codec.git")
    tab.get_by_label("Its branch").fill("stable")
    tab.get_by_role("button", name="Schedule…").click()
    expect(tab.get_by_text("It still needs a name")).to_be_visible()
    browser.drawn(tab).get_by_label("Name", exact=True).fill("stable-nightly")
    tab.get_by_role("button", name="Add", exact=True).click()
    row = tab.get_by_role("row", name="stable-nightly")
    expect(row).to_contain_text("https://forge.invalid/codec.git stable")
    benchfleet("schedule", "remove", "stable-nightly")


@pytest.mark.full
def test_a_refusal_is_in_sight_of_a_button_that_is_far_down_the_page(visit):
    benchfleet("schedule", "add", "taken", "--cron", "@daily")
    tab = visit("/runs?show=schedules&add=1&name=taken", browser.PHONE | {"height": 500})
    tab.get_by_role("button", name="Add", exact=True).click()
    expect(tab.get_by_text('already a schedule "taken"')).to_be_in_viewport()
    expect(tab.get_by_role("heading", name="Runs")).not_to_be_in_viewport()
    benchfleet("schedule", "remove", "taken")


def test_a_double_click_keeps_a_note_once_and_as_it_was_typed(visit):
    note, alert = "known :smile: a -> b -- c *d* :red[e] 10:30:00", as_json("alerts")[0]["id"]
    tab = visit(f"/regressions?alert={alert}")
    tab.get_by_placeholder("A note").fill(note)
    tab.get_by_role("button", name="Acknowledge").dblclick(delay=60)
    expect(tab.get_by_test_id("stCaptionContainer").filter(has_text=note)).to_be_visible()
    expect(tab.get_by_placeholder("A note")).to_have_value("")
    found = as_json("alerts", "show", alert)
    assert (found["state"], [stored["text"] for stored in found["notes"]]) == (
        "acknowledged",
        [note],
    )


def test_a_note_on_one_alert_leaves_what_is_typed_under_another(visit):
    tab = visit("/regressions?state=all")
    notes = tab.get_by_placeholder("A note")
    expect(notes).to_have_count(3)  # The browser loads the boxes after the script has ended.
    for note, text in ((notes.nth(1), "half typed"), (notes.first, "sent first")):
        note.click()
        note.press_sequentially(text, delay=20)
    expect(notes.nth(1)).to_have_value("half typed")
    tab.get_by_role("button", name="Add note").first.click()
    expect(tab.get_by_test_id("stCaptionContainer").filter(has_text="sent first")).to_be_visible()
    expect(notes.first).to_have_value("")
    expect(tab.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(notes.nth(1)).to_have_value("half typed")


def test_a_runs_header_follows_its_state(visit):
    tab = visit(f"/runs?run={(run := queued('unary/gelu'))}")
    expect(tab.get_by_text("measure · queued")).to_be_visible()
    change(update(tables.Run).filter_by(id=run).values(state=RunState.RUNNING))
    expect(tab.get_by_text("measure · running")).to_be_visible()
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.get_by_text("measure · cancelled")).to_be_visible()


def test_a_killed_local_run_shows_as_failed(visit):
    with Database() as database, database.writing() as transaction:
        run = runs.submit(transaction, KernelRun().submission(), local=True)
    change(update(tables.Run).filter_by(id=run).values(state=RunState.RUNNING))
    tab = visit(f"/runs?run={run}")
    expect(tab.get_by_text("measure · failed")).to_be_visible()
    expect(tab.get_by_text("was killed")).to_be_visible()


def test_the_queue_says_when_the_coordinator_goes_down(visit):
    run, tab = queued("unary/hswish"), visit("/runs")
    expect(tab.get_by_role("link", name=re.compile(f"Run {run}, queued"))).to_be_visible()
    with Database() as database, database.reading() as transaction:
        held = transaction.get_one(tables.Lease, "fleet").expires_at
    change(update(tables.Lease).values(expires_at=held.replace(year=2020)))
    try:
        expect(tab.get_by_text("The coordinator is down")).to_be_visible()
    finally:
        change(update(tables.Lease).values(expires_at=held))
