import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from benchfleet.agent import tasks
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.fleet.coordinator import commit_round
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import jobs, leases, nodes, results, runs, schema
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.store.tables import Base
from support import needs
from support.simulation import (
    AVX512,
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    machine,
    read,
    steps,
    submit,
)

SIGMOID = "unary/sigmoid/f32/3840"
REQUEST = KernelRun(patterns=(SIGMOID,))


def measure(database, patterns=(SIGMOID,), **fleet):
    coordinator = coordinator_of(database, SimulatedCluster(**fleet))
    steps(coordinator, 2)
    return finish(
        database, coordinator, submit(database, KernelRun(patterns=patterns, selector="node=*"))
    )


@pytest.fixture
def assignment(database):
    """Return a job, and its first round."""
    with database.writing() as transaction:
        nodes.register(transaction, "a", machine())
        run = runs.submit(transaction, REQUEST.submission())
        runs.add_jobs(transaction, run, nodes.list_nodes(transaction))
        job = jobs.begin_round(transaction, runs.get(transaction, run).jobs[0].id)
        return job, REQUEST.next_round(transaction, job)


def commit(database, assignment, number, node, warning=None):
    job, due = assignment
    report = node.answer(tasks.do_round, due.function, deepcopy(due.request))
    with database.writing() as transaction:
        return commit_round(transaction, REQUEST, replace(job, round=number), report, warning)


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_what_the_models_describe(database):
    with database.reading() as transaction:
        connection = transaction.connection()
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert ScriptDirectory.from_config(schema.alembic_config(connection)).get_heads() == [
            schema.HEAD
        ]


def test_a_result_is_the_median_of_its_rounds_and_keeps_their_samples(database, assignment):
    for number, seconds in enumerate([3.0, 1.0, 50.0]):
        assert commit(database, assignment, number, SimulatedNode(seconds=seconds))
    (result,) = read(database, results.find)
    assert (result.value, result.rates) == (3.0, {"elements/s": 1280, "bytes/s": 10240})
    assert read(database, results.samples, result.id) == [[4.5, 3.0], [1.5, 1.0], [75.0, 50.0]]


def test_a_round_is_stored_once_however_many_bring_it(database, assignment):
    with ThreadPoolExecutor(4) as pool:
        stored = list(
            pool.map(lambda _: commit(database, assignment, 0, SimulatedNode()), range(4))
        )
    assert sorted(stored) == [False, False, False, True]
    assert len(read(database, results.samples, 1)) == 1


def test_a_round_that_comes_after_a_cancel_is_dropped(database, assignment):
    with database.writing() as transaction:
        runs.end(transaction, 1, RunState.CANCELLED)
    assert not commit(database, assignment, 0, SimulatedNode())
    assert read(database, results.find) == []


def test_one_wrong_round_takes_the_value_away(database, assignment):
    commit(database, assignment, 0, SimulatedNode())
    commit(database, assignment, 1, SimulatedNode(statuses={SIGMOID: Status.WRONG}))
    (result,) = read(database, results.find)
    assert (result.status, result.value, result.rates) == ("wrong", None, {})


def test_a_case_that_is_skipped_at_once_gets_no_further_round(database, assignment):
    commit(database, assignment, 0, SimulatedNode(statuses={SIGMOID: Status.SKIPPED}))
    (job,) = read(database, runs.get, assignment[0].run).jobs
    assert (job.state, job.rounds_total) == (RunState.DONE, 1)


def test_a_result_is_doubtful_while_half_its_rounds_are(database, assignment):
    warnings = []
    for number, warning in enumerate([None, "busy", None]):
        commit(database, assignment, number, SimulatedNode(), warning)
        warnings.append(read(database, results.find)[0].warning)
    assert warnings == [None, "busy", None]


def test_another_cpu_starts_a_series_and_another_environment_does_not(database):
    measure(database, a=SimulatedNode(machine(microcode="1")))
    measure(database, a=SimulatedNode(machine(microcode="2"), seconds=2))
    assert [result.value for result in read(database, results.find)] == [2]
    measure(database, a=SimulatedNode(machine("Example 2"), seconds=3))
    assert [result.value for result in read(database, results.find)] == [2, 3]
    assert len(read(database, results.find, every=True)) == 3


def test_the_documented_query_finds_sigmoid_on_every_node_with_avx512f(database):
    wide = SimulatedNode(machine("Wide", AVX512))
    measure(database, (SIGMOID, "unary/tanh/f32/3840"), a=wide, b=SimulatedNode(), c=replace(wide))
    query = re.search(
        r"```sql\n(.*?)```", (needs.REPOSITORY / "docs/store.md").read_text(), re.DOTALL
    )[1]
    with database.reading() as transaction:
        rows = transaction.execute(text(query)).mappings().all()
    assert sorted((row["node"], row["case_name"]) for row in rows) == [
        ("a", SIGMOID),
        ("c", SIGMOID),
    ]
    assert rows[0]["elements_per_s"] == pytest.approx(3.84e9)


def test_patterns_are_text_not_sql(database):
    measure(database, a=SimulatedNode())
    assert len(read(database, results.find, ["unary/*/f32/*"])) == 1
    assert read(database, results.find, ["un_ry", "%", "unary/sig", "'; --"]) == []


def test_a_lease_has_one_holder_until_it_runs_out(database):
    with database.writing() as transaction:
        assert leases.take(transaction, "x", "first", 60)
        assert not leases.take(transaction, "x", "second", 60)
        assert leases.take(transaction, "x", "first", -1)
        assert leases.holder(transaction, "x") is None
        assert leases.take(transaction, "x", "second", 60)


def test_a_local_run_whose_command_was_killed_is_ended(database):
    run = submit(database, KernelRun(), local=True)
    with database.writing() as transaction:
        runs.end_abandoned(transaction)
    assert read(database, runs.get, run).state == RunState.FAILED


def test_a_newer_schema_is_refused_by_name(database, database_url):
    with database.writing() as transaction:
        transaction.execute(text("UPDATE alembic_version SET version_num = '0099'"))
    with pytest.raises(BenchfleetError, match="schema 0099"):
        Database(database_url)


def test_a_database_that_cannot_be_used_is_explained_without_its_password(tmp_path):
    with pytest.raises(BenchfleetError, match="cannot use the database") as caught:
        Database(f"postgresql://me:hush@/x?host={tmp_path}&password=hush")
    assert "hush" not in str(caught.value)
    with pytest.raises(BadInput, match=r"^(?!.*ush).*%40"):
        Database("postgresql://me:h@ush@localhost/x")
    (tmp_path / "notes").write_text("not a database" * 100)
    with pytest.raises(BenchfleetError, match="not a database"):
        Database(f"sqlite:///{tmp_path}/notes")
    for url in ("results.db", "mysql://host/x", "sqlite://"):
        with pytest.raises(BadInput, match="sqlite:///FILE"):
            Database(url)
