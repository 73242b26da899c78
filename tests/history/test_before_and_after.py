"""Comparing across a date, and across a fact of the environment."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin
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


def test_one_stray_result_does_not_stand_for_its_side(lab):
    old = [(day, "a", "r1", "0xa", 13 if day == 9 else 10) for day in range(1, 10)]
    where = lab(*old, *((day, "a", "r1", "0xb", 13) for day in range(10, 19)))
    for sides in (
        ("environments", "microcode=0xa", "microcode=0xb"),
        ("dates", "2026-01-09", "now"),
    ):
        (case,) = as_json("compare", *sides, *where)["cases"]
        assert (case["base"], case["head"], case["verdict"]) == (10, 13, "regressed")
    both = "compare", "environments", "microcode=0xa", "microcode=0xa", *where
    assert "give one fact two values" in benchfleet(*both, status=2).stderr


def test_a_later_step_in_unknown_code_is_not_put_down_to_the_environment(lab):
    where = lab(*((day, "a", None, f"v{day > 10:d}", 10 + 5 * (day > 15)) for day in range(1, 25)))
    found = as_json("compare", "environments", "microcode=v0", "microcode=v1", *where)
    assert found["verdict"] == "unchanged" and "no revision" in found["differences"][-1]


def test_dates_follow_commit_order_and_compare_no_two_cpus(database, database_url):
    def add(case, day, commit, value, cpu="Xeon"):
        origin = Origin("demo", "a", datetime(2026, 1, day, tzinfo=UTC), f"r{commit}")
        origin = replace(
            origin,
            committed=datetime(2025, 12, commit, tzinfo=UTC),
            cpu=KnownCpu(cpu, "x86_64", cpu),
        )
        store(database, [Entry(case, value=value, origin=origin)])

    for day in range(1, 13):
        add("again", day, day, 10 if day < 5 else 15)
        add("moved", day, day, *((10, "Xeon") if day < 10 else (15, "Epyc")))
    add("again", 20, 2, 10)
    where = "--db", database_url
    (again,) = as_json("compare", "dates", "2026-01-08", "now", "again", *where)["cases"]
    assert (again["base"], again["head"]) == (15, 15)
    (moved,) = as_json("compare", "dates", "2026-01-08", "now", "moved", *where, status=4)["cases"]
    assert moved["reason"] == "not compared: measured on Xeon, then on Epyc"


def test_a_runs_newest_revision_is_judged_by_its_earlier_ones_too(database, database_url):
    def entry(day, value):
        time = datetime(2026, 1, day, tzinfo=UTC)
        return Entry("parse", value=value, origin=Origin("demo", "a", time, f"r{day}"))

    store(database, [entry(day, 10) for day in range(1, 11)])
    store(database, [entry(day, 10 if day == 25 else 5) for day in range(11, 26)])
    (case,) = as_json("gate", "--run", 2, "--db", database_url, status=1)["cases"]
    assert case["change"] == pytest.approx(1)


def test_a_span_of_time_has_every_result_and_whole_days(lab):
    where = lab(*((day, "a", f"r{day}", "old", day) for day in range(1, 6)))

    def values(*options):
        return [result["value"] for result in as_json("results", *options, *where)]

    assert values("--since", "2026-01-02", "--until", "2026-01-03") == [2, 3]
    assert values("--until", "2026-01-02T13:00+02:00") == [1]
    assert values("--since", "2026-01-05T12:00") == values() == [5]
    benchfleet("results", "--since", "now", "--until", "1d", *where, status=2)
    assert as_json("results", "--environment", *where)[0]["environment"] == {"microcode": "old"}
