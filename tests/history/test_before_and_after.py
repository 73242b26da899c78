"""Comparing across a date, and across a fact of the environment."""

from datetime import UTC, datetime

import pytest

from benchfleet.agent.formats.entry import Entry, Origin
from support.histories import store
from support.in_process import as_json, benchfleet


@pytest.fixture
def lab(database, database_url):
    """Return a function that stores rows of day, node, revision, microcode and value."""

    def add(*rows):
        for day, node, revision, microcode, value in rows:
            time, facts = datetime(2026, 1, day, 12, tzinfo=UTC), {"microcode": microcode}
            origin = Origin("demo", node, time, revision, environment=facts)
            store(database, [Entry("parse", value=value, origin=origin)])
        return "--db", database_url

    return add


def test_dates_take_the_last_result_up_to_each_and_name_what_else_changed(lab):
    where = lab(
        (1, "a", "r1", "old", 1),
        (2, "a", "r2", "old", 2),
        (3, "a", "r3", "old", 4),
        (1, "idle", "r1", "old", 1),
    )
    found = as_json("compare", "dates", "2026-01-01", "2026-01-02", *where, status=4)
    assert [(case["node"], case["base"], case["head"]) for case in found["cases"]] == [("a", 1, 2)]
    assert found["differences"] == ["revision: r1 → r2, in 1 result"]
    assert [part["name"] for part in found["left_out"]] == ["parse on idle"]
    for first, second, status, cause in [
        ("2026-01-03", "now", 4, "was measured after 2026-01-03"),
        ("2025-12-31", "now", 4, "was measured up to 2025-12-31"),
        ("now", "2026-01-01", 2, "must be earlier"),
        ("1/2/2026", "now", 2, "is not a time"),
    ]:
        assert cause in benchfleet("compare", "dates", first, second, *where, status=status).stderr


def test_environments_are_compared_only_on_the_same_code(lab):
    where = lab(
        *((1, "a", "r1", "0xa", 1), (2, "a", "r1", "0xb", 1.1), (3, "a", "r2", "0xb", 5)),
        *((1, "moved", "r1", "0xa", 1), (3, "moved", "r2", "0xb", 5)),
        (1, "never", "r1", "0xa", 1),
    )
    command = "compare", "environments", "microcode=0xa", "microcode=0xb", *where
    found = as_json(*command, status=4)  # There is too little history for a verdict.
    assert [(case["node"], case["base"], case["head"]) for case in found["cases"]] == [
        ("a", 1, 1.1)
    ]
    assert found["differences"] == ["environment on a: microcode 0xa → 0xb"]
    reasons = {part["name"]: part["reason"] for part in found["left_out"]}
    assert "different code" in reasons["parse on moved"] and "0xb" in reasons["parse on never"]
    assert "no revision ran both" in benchfleet(*command, "--on", "node=moved", status=4).stderr
    for name, cause in (("microcode=0xc", "the values are 0xa, 0xb"), ("kernel", "FACT=VALUE")):
        assert cause in benchfleet(*command[:3], name, *where, status=2).stderr


def test_a_span_of_time_has_every_result_and_whole_days(lab):
    where = lab(*((day, "a", f"r{day}", "old", day) for day in range(1, 6)))

    def values(*options):
        return [result["value"] for result in as_json("results", *options, *where)]

    assert values("--since", "2026-01-02", "--until", "2026-01-03") == [2, 3]
    assert values("--until", "2026-01-02T13:00+02:00") == [1]
    assert values("--since", "2026-01-05T12:00") == values() == [5]
    benchfleet("results", "--since", "now", "--until", "1d", *where, status=2)
    assert as_json("results", "--environment", *where)[0]["environment"] == {"microcode": "old"}
