from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.fleet.schedules import fire_due, next_slot
from benchfleet.orchestrator.jobs import KernelRun, load
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.store import runs, schedules
from support.in_process import as_json, benchfleet
from support.simulation import read

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "zone"),
    [
        ("30 2 * * *", "Europe/Paris"),
        ("30 1 * * *", "America/New_York"),
        ("15 2 * * *", "Australia/Lord_Howe"),
    ],
)
@pytest.mark.parametrize("late", [0, 50])
def test_daylight_saving_neither_doubles_nor_drops_a_night(cron, zone, late):
    days, slot = Counter(), next_slot(cron, zone, START)
    for _ in range(365):
        days[slot.astimezone(ZoneInfo(zone)).date()] += 1
        slot = next_slot(cron, zone, slot + timedelta(minutes=late))
    assert len(days) == 365 == (max(days) - min(days)).days + 1


def test_after_downtime_it_fires_once_and_never_behind_itself(database):
    request = KernelRun(patterns=("unary",)).submission().request
    with database.writing() as transaction:
        schedules.add(transaction, Schedule("hourly", "@hourly", "UTC", request, START))

    def count_after(hours):
        fire_due(database, load, START + timedelta(hours=hours))
        return len(read(database, runs.list_runs))

    assert [count_after(hours) for hours in (-1, 100, 100.5, 101, 102)] == [0, 1, 1, 1, 1]
    queue.cancel(database, 1, "by request")
    assert [count_after(hours) for hours in (102.5, 103)] == [1, 2]
    assert load(read(database, runs.get, 2).request).patterns == ("unary",)


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("30 2 * *", "UTC", "five fields"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 0 30 2 *", "UTC", "day-of-month"),
        ("0 0 * * *", "Europe/Berln", "Europe/Berlin"),
        ("0 0 * * *", "../x", "unknown time zone"),
    ],
)
def test_a_bad_schedule_names_the_cause(cron, zone, message):
    with pytest.raises(BadInput, match=message):
        next_slot(cron, zone, START)


def test_the_commands_add_pause_resume_and_remove():
    added = benchfleet(
        "schedule",
        "add",
        "nightly",
        "matmul",
        "--cron",
        "30 2 * * *",
        "--timezone",
        "Asia/Tokyo",
        "--on",
        "avx2",
    )
    assert "02:30" in added.stdout and "benchfleet serve" in added.stderr
    assert (
        "already" in benchfleet("schedule", "add", "nightly", "--cron", "@daily", status=2).stderr
    )
    benchfleet("schedule", "pause", "nightly")
    assert [row["paused"] for row in as_json("schedule", "list")] == [True]
    benchfleet("schedule", "resume", "nightly")
    assert "T17:30:00" in as_json("schedule")[0]["next_at"]
    benchfleet("schedule", "remove", "nightly")
    assert "no schedule" in benchfleet("schedule", "pause", "nightly", status=2).stderr
