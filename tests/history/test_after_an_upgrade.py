"""What 0.2.0 concluded from a history is put right by opening or restoring its database."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from support import needs
from support.in_process import as_json, benchfleet

RELEASED = needs.REPOSITORY / "tests/releases/0.2.0.db"


def released_with(folder, statements):
    """Return a copy of 0.2.0's database. Its parse/json is 20% slower from r020 to r029."""
    file = shutil.copy(RELEASED, folder)
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(statements)
    return file


def of_revisions(first, last):
    return f"revision_id IN (SELECT id FROM revisions WHERE name BETWEEN '{first}' AND '{last}')"


# The five oldest commits were measured last, and only they have commit times, along with r005.
# So 0.2.0 took them for the latest, and the regression for fixed.
BACKFILLED = f"""
    UPDATE revisions SET position = CASE WHEN name <= 'r005' THEN id END;
    UPDATE results SET measured_at = replace(measured_at, '2026-01', '2026-03')
        WHERE {of_revisions("r000", "r004")};
    UPDATE series SET latest_result_id = results.id
        FROM results WHERE series_id = series.id AND {of_revisions("r004", "r004")};
    UPDATE changes SET undone = 1;
"""


@pytest.mark.parametrize("way", ["results", "upgrade", "restore"])
def test_a_backfill_no_longer_hides_the_latest_result_or_a_regression(tmp_path, monkeypatch, way):
    file = released_with(tmp_path, BACKFILLED)
    if way == "restore":
        benchfleet("db", "restore", file)
    else:
        monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{file}")
    if way == "upgrade":
        benchfleet("db", "upgrade")
    assert [row["revision"] for row in as_json("results", "parse/json")] == ["r029"]
    assert [(row["id"], row["state"]) for row in as_json("alerts")] == [(1, "acknowledged")]


def test_a_past_fall_to_zero_gets_its_alert(tmp_path, monkeypatch):
    file = released_with(
        tmp_path, f"UPDATE results SET value = 0 WHERE {of_revisions('r026', 'r029')}"
    )
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{file}")
    assert -1 in [row["change"] for row in as_json("alerts", "--all")]
