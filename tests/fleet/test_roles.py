"""What the role benchfleet_ci can and cannot do, after the manual's own SQL."""

import contextlib
import re

import psycopg
import pytest

from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.jobs import Gate
from benchfleet.orchestrator.model.options import GateOptions, Place, RunOptions
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.services.gates import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database
from support import needs, postgres
from support.in_process import RealNode
from support.marks import exhaustive
from support.projects import Repo, fixed
from support.simulation import SimulatedCluster, coordinator_of, finish, lab_of, steps

GRANTS_OF_THE_FIRST_RELEASE = """
GRANT SELECT ON ALL TABLES IN SCHEMA public TO benchfleet_ci, benchfleet_reader;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO benchfleet_ci, benchfleet_reader;
GRANT INSERT, UPDATE ON projects, revisions, snapshots, runs, jobs, leases TO benchfleet_ci;
GRANT DELETE ON leases TO benchfleet_ci;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO benchfleet_ci;
"""
NEW_RUN = (
    "INSERT INTO runs (project_id, kind, state, request, local, created_at) "
    "SELECT project_id, {}, request, {}, now() FROM runs"
)
FORBIDDEN = [
    "UPDATE runs SET state = 'cancelled' WHERE state = 'done'",
    "UPDATE runs SET state = 'queued' WHERE state = 'done'",
    "UPDATE runs SET state = 'done' WHERE state = 'cancelled'",
    "UPDATE runs SET reason = 'forged' WHERE state = 'cancelled'",
    "UPDATE runs SET state = 'done' WHERE state = 'queued'",
    "UPDATE runs SET state = 'cancelled', request = '{}' WHERE state = 'queued'",
    "UPDATE runs SET revision_id = NULL",
    "DELETE FROM runs",
    NEW_RUN.format("'gate', 'done'", "false"),
    NEW_RUN.format("'import', 'queued'", "false"),
    NEW_RUN.format("'measure', 'queued'", "true"),
    "UPDATE jobs SET state = 'cancelled' WHERE state = 'done'",
    "UPDATE jobs SET state = 'done' WHERE state = 'queued'",
    "UPDATE jobs SET plan = NULL",
    "INSERT INTO jobs DEFAULT VALUES",
    "DELETE FROM leases WHERE name = 'fleet'",
    "UPDATE leases SET expires_at = now() WHERE name = 'fleet'",
    "UPDATE leases SET name = 'run 9'",
    "INSERT INTO leases VALUES ('fleet', 'me', now()) ON CONFLICT DO NOTHING",
    "INSERT INTO leases VALUES ('run 99', 'me', 'infinity')",
    "UPDATE snapshots SET archive = 'other'",
    "UPDATE snapshots SET used_at = '2000-01-01'",
    "INSERT INTO snapshots VALUES (encode(sha256('wanted'), 'hex'), 'other', now())",
    "UPDATE projects SET name = 'other'",
    "UPDATE projects SET main_branch = 'other'",
    "UPDATE projects SET web_address = 'https://other.invalid' WHERE name = 'demo'",
    "UPDATE revisions SET name = 'other'",
    "UPDATE revisions SET position = 1 WHERE position IS NOT NULL",
    "UPDATE results SET value = 1",
    "UPDATE trials SET pairs = '{}'",
    "SELECT nextval('results_id_seq')",
]


@pytest.fixture
def server():
    """Return a server of the test's own, because roles belong to a whole server."""
    if not postgres.programs():
        needs.lacking("the system package postgresql")
    with contextlib.closing(postgres.Postgres()) as started:
        yield started


def changes_anything(url, statement):
    with psycopg.connect(url) as connection, connection.transaction(force_rollback=True):
        try:
            return connection.execute(statement).rowcount > 0
        except psycopg.errors.InsufficientPrivilege:
            return False


@pytest.mark.parametrize(
    "earlier", [*exhaustive([""]), GRANTS_OF_THE_FIRST_RELEASE], ids=["new", "upgraded"]
)
def test_ci_starts_cancels_and_retries_and_can_do_nothing_else(server, tmp_path, earlier):
    manual = (needs.REPOSITORY / "docs/lab.md").read_text()
    as_superuser, as_owner = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    for statement in as_superuser.split(";")[:-1]:
        server.execute(statement)
    owner_url = f"postgresql://benchfleet@/benchfleet?host={server.folder}"
    ci_url = owner_url.replace("benchfleet@", "benchfleet_ci@")
    project = Repo(tmp_path / "project", fixed(a=1))
    project.git("remote", "add", "origin", "https://example.invalid/demo")
    checkout = Checkout(project.folder)

    Database(owner_url).close()  # This makes the tables.
    with psycopg.connect(owner_url) as connection:
        connection.execute(earlier + as_owner)

    with Database(owner_url) as owner, Database(ci_url) as ci:
        with owner.writing() as transaction:
            leases.take(transaction, leases.FLEET, "serve", 3600)
        node = RealNode(NodeSettings("a", allow_projects=True))
        coordinator = coordinator_of(owner, SimulatedCluster(a=node))
        steps(coordinator, 2)

        lab, place = lab_of(ci), Place()
        sides = checkout.fork_and_head("main", None)
        settings = settings_of(sides[0].source, GateOptions())
        gate = lab.gates.request(Gate, checkout, sides, GateOptions(), settings, place)
        ended = lab.runs.carry_out(gate, place, lambda record: steps(coordinator, 1))
        assert ended.state == RunState.DONE
        assert not lab.runs.cancel(ended.id)
        assert server.execute("SELECT name FROM leases", "benchfleet") == [("fleet",)]

        (run,) = lab.runs.submit(RunOptions(folder=project.folder, revision=project.first))
        steps(coordinator, 1)
        assert lab.runs.cancel(run.id)
        cancelled = finish(owner, coordinator, run.id)
        assert [job.state for job in cancelled.jobs] == [RunState.CANCELLED]
        assert finish(owner, coordinator, lab.runs.retry(run.id, None).id).state == RunState.DONE
        filled_in = (
            "SELECT web_address, branch, position > 0 "
            "FROM revisions JOIN projects ON projects.id = project_id"
        )
        assert server.execute(filled_in, "benchfleet") == [
            ("https://example.invalid/demo", "main", True)
        ]

        queued = lab_of(owner).runs.retry(run.id, None).id
        server.execute(
            "INSERT INTO jobs (run_id, node_id, state, rounds_done, losses, served_at, log) "
            f"SELECT {queued}, id, 'queued', 0, 0, now(), '' FROM nodes",
            "benchfleet",
        )
        assert [sql for sql in FORBIDDEN if changes_anything(ci_url, sql)] == []
