"""Migration 0002, from the rows that version 0.1.0 wrote; and the requests that it stored."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchfleet.agent.metrics import ALL, MEMORY, TIME
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.store import alerts, results, schema, series, tables, trials
from benchfleet.orchestrator.store.database import Database
from support import histories, needs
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


def engine_for(url):
    return sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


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
    release = engine_for(f"sqlite:///{shutil.copy(FIRST_RELEASE, tmp_path)}")
    engine, described = engine_for(database_url), sa.MetaData()
    with release.begin() as source, engine.begin() as target:
        add_other_units(source)
        source.execute(sa.text("UPDATE runs SET file_hash = NULL"))  # Made-up ones would clash.
        command.upgrade(schema.alembic_config(target), "0001")
        described.reflect(source)
        for table in described.sorted_tables:
            rows = source.execute(table.select()).mappings().all()
            if rows and table.name not in ("alembic_version", "leases"):
                target.execute(table.insert(), list(map(dict, rows)))
                if "id" in table.c and engine.name == "postgresql":
                    sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                    target.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    release.dispose()
    yield engine
    engine.dispose()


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
    assert not any(change.pop("paired") for change in after["changes"])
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
        assert (trial.case, list(trial.screening)) == (row["case_name"], stored["screening"])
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
