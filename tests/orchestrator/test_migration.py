"""The migrations, from the rows that each release wrote; and the requests that 0.1.0 stored."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.metrics import ALL, MEMORY, TIME, Metric
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.model import intervals
from benchfleet.orchestrator.store import alerts, results, series, tables, trials
from benchfleet.orchestrator.store.database import Database
from support import histories, needs, released
from support.simulation import read

pytestmark = pytest.mark.filterwarnings("ignore:.*expression-based index")

FIRST_RELEASE = needs.REPOSITORY / "tests/releases/0.1.0.db"
OTHER_UNITS = {  # The direction of each, and the metric that it becomes.
    "ops/s": ("higher", "throughput"),
    "GFLOPS": ("higher", "throughput"),
    "B": ("lower", "size"),
    "instructions": ("lower", "value"),
}
VIEWS = ("latest_results", "results_by_feature")
# Version 0.1.0 stored every field of every kind of request.
BLANK_REQUEST = {
    **dict.fromkeys(("isa", "file", "gate", "web_address", "repository", "branch")),
    **{"patterns": [], "profile": "quick", "threads": [], "selector": "", "one_per_cpu": False},
    **{"only_nodes": [], "case_timeout": 180, "offline_wait": 600, "project": "demo"},
    **{"sources": [], "checkout": "", "import_options": None, "repeats_others": False},
}
SOURCE = {"snapshot": "a hash", "config": "", "revision": "abc"}
TERMS = {"threshold": 0.05, "thresholds": [["a", 0.1]], "shard": [1, 1], "bisecting": False}


def add_other_units(connection):
    """Give the release's database, whose cases are all in seconds, one in each other unit."""
    for number, (unit, (better, _)) in enumerate(OTHER_UNITS.items(), 1000):
        statements = (
            "INSERT INTO cases (id, project_id, name, suite, params, unit, better) "
            "VALUES (:id, 1, 'in ' || :unit, 'units', '{}', :unit, :better)",
            "INSERT INTO series (id, case_id, node_id, cpu_id, latest_result_id) "
            "VALUES (:id, :id, 1, 1, :id)",
            "INSERT INTO results (id, series_id, run_id, in_history, measured_at, status, value, "
            "doubtful_rounds) VALUES (:id, :id, 1, 1, '2026-01-01 00:00:00.000000', 'ok', 7, 0)",
        )
        for statement in statements:
            connection.execute(sa.text(statement), {"id": number, "unit": unit, "better": better})


@pytest.fixture
def old(database_url, tmp_path):
    """Return an engine on a database that has schema 0001."""
    with released.database("0.1.0", add_other_units, database_url, tmp_path) as engine:
        yield engine


def add_a_move_from_asv(connection):
    """Add asv's medians, then least times, in one series; and a rate that was read as a cost."""
    config = '[[suite]]\nname = "asv"\nkind = "asv"'
    request = json.dumps({"sources": [{"dirty": True, "config": config}]})
    day = "'2026-01-0{} 00:00:00.000000'".format
    for statement in (
        """INSERT INTO environments VALUES (900, 'asv', '{"harness": "asv"}')""",
        "INSERT INTO runs (id, project_id, kind, state, request, local, created_at) VALUES "
        f"(900, 1, 'import', 'done', '{{}}', 0, {day(1)}), "
        f"(901, 1, 'measure', 'done', '{{}}', 0, {day(3)}), "
        f"(902, 1, 'measure', 'done', '{request}', 0, {day(5)})",
        "INSERT INTO cases (id, project_id, name, suite, params) VALUES "
        "(900, 1, 'asv/a.time_x(1)', 'asv', '{}'), (901, 1, 'jobs', 'jobs', '{}')",
        "INSERT INTO metrics (id, case_id, name, unit, better, is_first) VALUES "
        "(900, 900, 'time', 's', 'lower', 1), (901, 901, 'value', 'ops/hr', 'lower', 1)",
        "INSERT INTO series (id, case_id, metric_id, node_id, latest_result_id) VALUES "
        "(900, 900, 900, 1, 903), (901, 901, 901, 1, 905)",
        "INSERT INTO results (id, series_id, run_id, environment_id, in_history, measured_at, "
        "value, status, doubtful_rounds) SELECT *, 'ok', 0 FROM (VALUES "
        f"(900, 900, 900, 900, 1, {day(1)}, 4), (901, 900, 900, 900, 1, {day(2)}, 5), "
        f"(902, 900, 901, NULL, 1, {day(3)}, 2), (903, 900, 901, NULL, 1, {day(4)}, 3), "
        f"(904, 900, 902, NULL, 0, {day(5)}, 1), (905, 901, 900, NULL, 1, {day(1)}, 60))",
        "INSERT INTO changes (id, alert_id, series_id, kind, before_id, result_id, after_id, size, "
        "since, until, drift, undone, withdrawn) SELECT *, 0, 1, 0, 0, 0 FROM (VALUES "
        "(900, 1, 900, 'improvement', 901, 902, 902, -0.5), "
        "(901, 1, 900, 'regression', 902, 903, 903, 0.5))",
    ):
        connection.exec_driver_sql(statement)


@pytest.fixture
def second_release(database_url, tmp_path):
    with released.database("0.2.0", add_a_move_from_asv, database_url, tmp_path) as engine:
        yield engine


def test_the_upgrade_parts_medians_from_least_times(second_release, database_url):
    count = len(rows_of(second_release, "results"))
    with Database(database_url, upgrade=True) as database:
        every = read(database, results.find, ["asv"], every=True)
        latest = read(database, results.find, ["asv"])
        changes = read(database, alerts.changes_in, sorted({row.series for row in every}))
        assert len(rows_of(second_release, "results")) == count
        # A direction that was guessed gives way to what the unit is now known to mean.
        rate = Metric("throughput", "ops/hr", "higher")
        entry = Entry("jobs", Origin(latest[0].project, "a"), 70, rate)
        assert histories.store(database, [entry]).redirected == 1
    assert [(row.statistic, row.value, row.dirty) for row in every] == [
        *[("median", 4, False), ("median", 5, False)],
        *[("least", 2, False), ("least", 3, False), ("least", 1, True)],
    ]
    assert [row.value for row in latest] == [5, 3]
    assert [(change.kind, change.series) for change in changes] == [
        ("regression", latest[1].series)
    ]


def rows_of(engine, name):
    with engine.connect() as connection:
        rows = connection.execute(sa.text(f"SELECT * FROM {name}")).mappings()
        return sorted(map(dict, rows), key=str)


def test_the_upgrade_keeps_every_row_and_gives_the_schema_of_the_tables(old, database_url):
    with old.begin() as connection:
        connection.execute(sa.text("CREATE VIEW own AS SELECT case_name, unit FROM latest_results"))
    kept = (*VIEWS, "own", "results", "samples", "runs", "jobs", "alerts", "changes")
    before = {name: rows_of(old, name) for name in kept}
    with Database(database_url, upgrade=True) as database, database.reading() as transaction:
        context = MigrationContext.configure(transaction.connection())
        assert compare_metadata(context, tables.Base.metadata) == []
    after = {name: rows_of(old, name) for name in kept}
    for table, added in (("changes", ("paired", "in_cycles")), ("jobs", ("progress", "meeting"))):
        assert not any(row.pop(name) for row in after[table] for name in added)
    for result in after["results"]:
        added = ("dirty", "least", "rounds", "clock_hz", "estimated_cycles", "round_cycles")
        assert {result.pop(name) for name in added} == {0, None}
        rounds = result["round_values"] or []
        margin = intervals.margin(json.loads(rounds) or [] if isinstance(rounds, str) else rounds)
        assert result.pop("interval_ratio") == pytest.approx(intervals.interval_ratio(margin))
    assert after == before and all(before.values())


def test_each_case_gets_one_metric_named_after_its_unit(old, database_url):
    with Database(database_url, upgrade=True) as database:
        metrics = {found.metric for found in read(database, series.find)}
        (alert,) = read(database, alerts.list_alerts)
    terms = {metric.unit: (metric.better, metric.name) for metric in metrics}
    assert terms == {"s": ("lower", "time"), **OTHER_UNITS}
    assert [change.metric for change in alert.changes] == [TIME]
    assert len(rows_of(old, "latest_metrics")) == len(rows_of(old, "latest_results"))


def test_a_gates_trials_keep_their_pairs(old, database_url):
    before = rows_of(old, "trials")
    with Database(database_url, upgrade=True) as database:
        after = read(database, trials.of_job, before[0]["job_id"])
    for row, trial in zip(before, after, strict=True):
        stored = json.loads(row["pairs"]) if isinstance(row["pairs"], str) else row["pairs"]
        assert trial.case == row["case_name"]
        assert [pair.ratio for pair in trial.pairs] == stored["screening"] + stored["confirming"]
        assert (trial.metric, trial.head.metrics) == (TIME, (TIME,))


def test_histories_go_on_after_the_upgrade_and_views_show_first_metrics_only(old, database_url):
    with Database(database_url, upgrade=True) as database:
        shown = len(rows_of(old, "latest_results"))
        times = histories.entries("parse/json", "old", [1], 30)
        histories.store(database, times, histories.entries("parse", "old", [9], 30, metric=MEMORY))
        latest = read(database, results.find, ["parse"], [ALL])
    assert [(result.metric, result.value) for result in latest] == [(TIME, 1), (MEMORY, 9)]
    assert len(rows_of(old, "latest_results")) == shown == len(rows_of(old, "latest_metrics")) - 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"patterns": ["unary"], "threads": [1, "all"]}, "kernels"),
        ({"sources": [SOURCE]}, "project"),
        ({"repository": "../demo", "branch": "main"}, "branch"),
        ({"repository": "../demo", "sources": [SOURCE]}, "project"),
        ({"sources": [SOURCE] * 2, "gate": TERMS}, "gate"),
        ({"sources": [SOURCE] * 2, "gate": TERMS | {"bisecting": True}}, "bisect"),
        ({"file": "results.csv"}, "import"),
    ],
)
def test_a_request_of_the_first_release_loads_as_its_type(fields, expected):
    request = jobs.load(BLANK_REQUEST | fields)
    assert request.type == expected
    assert jobs.load(request.submission().request) == request


def test_the_first_releases_own_runs_load_as_their_kind():
    with closing(sqlite3.connect(f"{FIRST_RELEASE.as_uri()}?immutable=1", uri=True)) as connection:
        stored = connection.execute("SELECT kind, request FROM runs").fetchall()
    kinds = [jobs.load(json.loads(request)).kind for _, request in stored]
    assert kinds == [kind for kind, _ in stored] == ["measure", "gate", "import", "measure"]
