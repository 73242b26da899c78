"""`db`: upgrading, exporting, restoring and pruning."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from importlib import resources

import pytest
from sqlalchemy import select, update

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.metrics import ALL, MEMORY, TIME, Metric
from benchfleet.orchestrator.model.explanations import Explanation, Stacks
from benchfleet.orchestrator.model.investigations import Investigation
from benchfleet.orchestrator.store import (
    alerts,
    explanations,
    investigations,
    leases,
    results,
    runs,
    schema,
    snapshots,
    tables,
)
from benchfleet.orchestrator.store.database import Database
from support import histories, in_process, needs
from support.commands import BENCHFLEET, as_json
from support.simulation import read

KEPT = needs.REPOSITORY / "tests/releases/0.1.0.db"
LONG_AGO = datetime(2001, 1, 1, tzinfo=UTC)
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{}"

def upgrade():
    with op.batch_alter_table("runs", recreate="auto") as table:
        table.alter_column("reason", type_=sa.String(9999))
    op.add_column("nodes", sa.Column("room", sa.Text()))
"""


def db(url, *arguments, status=0):
    return in_process.benchfleet("db", *arguments, "--db", url, status=status)


def contents(url):
    with Database(url) as database, database.reading() as transaction:
        return {
            table.name: transaction.execute(select(table).order_by(*table.primary_key)).all()
            for table in tables.Base.metadata.sorted_tables
            if table.name != "leases"
        }


@pytest.fixture
def kept(tmp_path):
    """Return the first release's database in this schema, with a row in each newer table."""
    file = shutil.copy(KEPT, tmp_path / "kept.db")
    with Database(f"sqlite:///{file}") as database, database.writing() as transaction:
        result = transaction.get_one(tables.Series, 1).latest_result_id
        transaction.add(tables.Attachment(result_id=result, name="profile.txt", content=b"\0\xff"))
        gate = transaction.scalar(select(tables.Trial.job_id))
        explanations.save(
            transaction,
            gate,
            Explanation("fixed/a", TIME, stacks=Stacks([("f", None)], [([0], 1, 2)])),
        )
        investigations.save(transaction, 1, Investigation())
        transaction.add(tables.Check(job_id=gate, kind="disk", readings=[]))
        transaction.add(tables.Submitter(run_id=1, actor="token ci"))
        transaction.add(tables.Enrolment(node_id=1, address="ssh://secret", settings={}))
    in_process.benchfleet("token", "create", "ci", "--scope", "run", "--db", f"sqlite:///{file}")
    return file


@pytest.fixture
def filled(database_url, kept):
    db(database_url, "restore", kept)
    return database_url


@pytest.fixture
def release_after(monkeypatch, tmp_path):
    """Call it, and this is a benchfleet with one migration more."""

    def switch():
        folder = shutil.copytree(resources.files("benchfleet.migrations"), tmp_path / "migrations")
        (folder / "versions/9000.py").write_text(NEXT_MIGRATION.format(schema.HEAD))
        monkeypatch.setattr(schema, "HEAD", "9000")
        monkeypatch.setattr(schema.resources, "files", lambda _: folder)

    return switch


def test_a_backup_has_every_row_of_every_table(filled, kept, tmp_path):
    db(filled, "backup", file := tmp_path / "with ? and %20.db")
    db(again := f"sqlite:///{tmp_path}/again.db", "restore", file)
    whole = contents(f"sqlite:///{kept}")
    assert contents(again) == contents(filled) == whole and all(whole.values())
    assert "exists already" in db(filled, "export", file, status=2).stderr


def test_an_export_has_the_history_and_nothing_private(filled, tmp_path):
    with Database(filled) as database, database.writing() as transaction:
        key = snapshots.add(transaction, b"secret source")
        transaction.execute(update(tables.Job).values(log="secret log"))
        failure = {"side": 1, "status": "failed", "reason": "no\nsecret", "output": "secret"}
        for trial in transaction.scalars(select(tables.Trial).limit(1)):
            broken = {"verdict": "broken", "reason": "failed: no\nsecret", "output": "secret"}
            verdict = trial.pairs["verdict"] | broken
            trial.pairs = trial.pairs | {"failure": failure, "verdict": verdict}
        for table in (tables.Run, tables.Job, tables.Result):
            transaction.execute(update(table).values(reason="the build failed\nsecret line"))
    before = contents(filled)
    file = tmp_path / "export.db"
    assert "leaves out sources" in db(filled, "export", file).stderr
    for private in ("secret", "token ci", before["tokens"][0].hash):
        assert private.encode() not in file.read_bytes()
    db(again := f"sqlite:///{tmp_path}/again.db", "restore", file)
    after = contents(again)
    emptied = {name for name in after if len(after[name]) != len(before[name])}
    assert emptied == {"snapshots", "tokens", "actions", "submitters", "enrolments"}
    assert {run.reason for run in after["runs"]} == {"the build failed"}
    assert [row.value for row in after["results"]] == [row.value for row in before["results"]]
    in_process.benchfleet("gate", "--run", 2, "--db", again, status=3)
    with Database(again) as database, pytest.raises(BenchfleetError, match="left out of an export"):
        read(database, snapshots.get, key)


def test_a_laptops_results_join_a_labs_once(database, database_url, tmp_path):
    values = histories.noisy(40, at30=0.2)
    histories.store(database, histories.entries("other", "lab", values[:5]))
    histories.store(database, histories.entries("parse", "laptop", values[:25]))
    with Database(laptop := f"sqlite:///{tmp_path}/laptop.db") as on_laptop:
        for days in (range(25, 30), range(30, 40)):
            histories.store(on_laptop, histories.entries("parse", "laptop", values[days], days[0]))
            db(laptop, "export", file := tmp_path / f"{days[0]}.db")
            db(database_url, "restore", file)
    before = contents(database_url)
    assert "It already had 2" in db(database_url, "restore", file).stderr
    assert contents(database_url) == before
    found = read(database, results.find, ["parse"], every=True)
    assert [row.value for row in found] == list(values) and len({row.series for row in found}) == 1
    assert len(read(database, alerts.list_alerts)) == 1
    histories.store(database, histories.entries("parse", "new", [1]))  # New ids do not collide.


def test_a_restore_keeps_two_toolchains_apart(database, database_url, tmp_path):
    def with_jdk(version, value):
        return histories.entries("parse", "ci", [value], environment=lambda day: {"jdk": version})

    histories.store(database, with_jdk("17", 1))
    with Database(other := f"sqlite:///{tmp_path}/other.db") as other_database:
        histories.store(other_database, with_jdk("21", 2))
    db(other, "export", file := tmp_path / "export.db")
    db(database_url, "restore", file)
    assert {row.case for row in read(database, results.find)} == {"parse", "parse/jdk=21"}


def test_a_later_export_brings_its_decisions_and_follows_a_rename(database, database_url, tmp_path):
    values, laptop = histories.noisy(40, at30=0.2), f"sqlite:///{tmp_path}/laptop.db"
    with Database(laptop) as on_laptop:
        histories.store(on_laptop, histories.entries("parse", "laptop", values[:30]))
        db(database_url, "restore", on_laptop.url.database)
        in_process.benchfleet("rename", "parse", "decode", "--db", database_url)
        histories.store(on_laptop, histories.entries("parse", "laptop", values[30:], 30))
        in_process.benchfleet("detect", "--db", laptop)
        in_process.benchfleet("alerts", "dismiss", 1, "--db", laptop)
        db(database_url, "restore", on_laptop.url.database)
    assert [row.case for row in read(database, results.find, every=True)] == ["decode"] * 40
    assert [alert.state for alert in read(database, alerts.list_alerts)] == ["dismissed"]


def test_another_labs_nodes_runs_and_schedules_do_no_work_here(database, database_url):
    histories.store(database, histories.entries("other", "lab", [1]))
    db(database_url, "restore", KEPT)
    found = contents(database_url)
    assert not read(database, runs.list_open) and not any(row.in_fleet for row in found["nodes"])
    assert [row.next_at for row in found["schedules"]] == [None]


def test_a_clash_of_units_restores_nothing(database, database_url):
    histories.store(
        database, histories.entries("parse/json", "a", [1], metric=Metric("size", "bytes"))
    )
    before = contents(database_url)
    assert "rename one" in db(database_url, "restore", KEPT, status=2).stderr
    assert contents(database_url) == before


@pytest.mark.parametrize("content", [b"", b"text" * 99, KEPT.read_bytes()[:50_000], None])
def test_what_is_no_export_is_refused(content, tmp_path):
    if content is not None:
        (tmp_path / "given").write_bytes(content)
    assert "given" in in_process.benchfleet("db", "restore", tmp_path / "given", status=2).stderr


def test_an_upgrade_keeps_all_and_queued_runs_wait(filled, kept, release_after, tmp_path):
    before, old = contents(filled), schema.HEAD
    release_after()
    if filled.startswith("postgresql"):
        assert "db upgrade" in in_process.benchfleet("runs", "--db", filled, status=3).stderr
        db(filled, "upgrade")
    assert contents(filled) == before
    with Database(filled) as database:
        assert read(database, runs.list_open)
    if filled.startswith("sqlite"):
        with closing(sqlite3.connect(tmp_path / f"test.db.schema-{old}")) as backup:
            assert backup.execute("SELECT * FROM alembic_version").fetchall() == [(old,)]
    db(other := f"sqlite:///{tmp_path}/other.db", "restore", kept)  # An older export.
    assert contents(other) == before


def test_an_upgrade_waits_for_the_old_coordinator(database, database_url, release_after):
    with database.writing() as transaction:
        leases.take(transaction, leases.FLEET, "the old server", 600)
    release_after()
    assert "while the old server uses it" in db(database_url, "upgrade", status=3).stderr


def test_pruning_keeps_results_alerts_and_verdicts(filled, home, tmp_path):
    (home / "cache").unlink()
    (build := home / "cache/builds/old").mkdir(parents=True)

    def prune(*options):
        rows = json.loads(db(filled, "prune", "--format", "json", *options).stdout)
        return {row["what"]: row["count"] for row in rows}

    assert not any(prune("--older-than", "36500d").values())
    os.utime(build, (0, 0))
    with Database(filled) as database, database.writing() as transaction:
        for column in (tables.Run.created_at, tables.Result.measured_at, tables.Snapshot.used_at):
            transaction.execute(update(column.class_).values({column: LONG_AGO}))
        transaction.execute(update(tables.Series).filter_by(id=1).values(latest_result_id=0))
    before = contents(filled)
    counted = prune("--dry-run")
    assert all(counted.values()) and contents(filled) == before and build.exists()
    assert prune() == counted and not build.exists()
    after = contents(filled)
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"samples", "attachments", "explanations", "jobs", "snapshots"}
    assert after["samples"] and not after["snapshots"]
    in_process.benchfleet("gate", "--run", 2, "--db", filled)
    assert "days or hours" in db(filled, "prune", "--older-than", "6m", status=2).stderr


def store_two_metrics(database, day):
    attachments = {"profile.txt": f"day {day}".encode()}
    times = histories.entries("parse", "a", [1], day, attachments=attachments, samples=[1, 2])
    peaks = histories.entries("parse", "a", [1e6], day, metric=MEMORY, samples=[1e6])
    return histories.store(database, times, peaks).run


def metrics_and_attachments(database):
    found = read(database, results.find, metrics=[ALL], every=True)
    return [(result.metric, read(database, results.attachments, result.id)) for result in found]


def of_day(day):
    return [(TIME, {"profile.txt": f"day {day}".encode()}), (MEMORY, {})]


def test_each_metric_joins_its_own_history_with_its_attachments(database, database_url, tmp_path):
    store_two_metrics(database, 0)
    with Database(laptop := f"sqlite:///{tmp_path}/laptop.db") as on_laptop:
        histories.store(on_laptop, histories.entries("parse", "a", [2e6], 1, metric=MEMORY))
        store_two_metrics(on_laptop, 2)
    db(laptop, "export", file := tmp_path / "export.db")
    for _ in range(2):
        db(database_url, "restore", file)
        assert metrics_and_attachments(database) == [*of_day(0), (MEMORY, {}), *of_day(2)]
    found = contents(database_url)
    assert (len(found["cases"]), len(found["metrics"]), len(found["series"])) == (1, 2, 2)


def test_pruning_keeps_the_latest_samples_and_attachments_of_each_metric(database, database_url):
    for day in range(2):
        store_two_metrics(database, day)
    db(database_url, "prune", "--older-than", "1h")
    assert metrics_and_attachments(database) == [(TIME, {}), (MEMORY, {}), *of_day(1)]
    assert len(contents(database_url)["samples"]) == 2


def test_deleting_runs_takes_their_metrics_and_attachments_along(database, database_url):
    first, second = (store_two_metrics(database, day) for day in range(2))
    in_process.benchfleet("runs", "delete", second, "--db", database_url)
    assert metrics_and_attachments(database) == of_day(0)
    assert {result.run for result in read(database, results.find, metrics=[ALL])} == {first}
    in_process.benchfleet("runs", "delete", first, "--db", database_url)
    assert [
        name for name, rows in contents(database_url).items() if rows and "cpu" not in name
    ] == ["projects"]


@pytest.mark.full
def test_several_commands_at_once_on_one_new_sqlite_file_all_succeed(tmp_path):
    commands = [["db", "restore", KEPT], ["db", "restore", KEPT], ["db", "prune"], ["results"]]
    for number in range(4):
        rows = (f"case{index},n{number},{index + 1},s" for index in range(300))
        (file := tmp_path / f"{number}.csv").write_text("\n".join(["case,node,value,unit", *rows]))
        commands.append(["import", file, "--project", "shared"])
    started = [
        subprocess.Popen([BENCHFLEET, *words], stdout=subprocess.DEVNULL) for words in commands
    ]
    assert [process.wait() for process in started] == [0] * len(commands)
    assert len(as_json("results", "case*")) == 1200
    assert [run["state"] for run in as_json("runs")].count("done") == 7
