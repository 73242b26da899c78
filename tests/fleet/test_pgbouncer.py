"""Behind a real PgBouncer in transaction mode, where clients take turns on one session."""

import os
import shutil
import subprocess

import pytest

from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.store.database import Database
from support import in_process, needs
from support.commands import wait_until
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    steps,
    submit,
)

SETTINGS = """
[databases]
* = host={folder} user=postgres
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 3
"""


@pytest.fixture
def pooled_url(postgres_server):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        needs.lacking("the system package pgbouncer")
    folder, url = postgres_server.folder, postgres_server.new_database()
    (settings := folder / "pgbouncer.ini").write_text(SETTINGS.format(folder=folder))
    as_user = ["--user", "postgres"] if os.getuid() == 0 else []
    with subprocess.Popen([program, "--quiet", *as_user, settings]) as pooler:
        try:
            wait_until((folder / ".s.PGSQL.6432").exists)
            yield f"{url}&port=6432"
        finally:
            pooler.kill()
    postgres_server.drop(url)


@pytest.mark.full
def test_a_lab_works_and_leaves_nothing_in_its_sessions(pooled_url, tmp_path):
    def command(*arguments):
        return in_process.benchfleet(*arguments, "--db", pooled_url)

    command("db", "restore", needs.REPOSITORY / "tests/releases/0.2.0.db")
    for _ in range(2):  # The second client gets the sessions that the first one used.
        with Database(pooled_url) as database:
            steps(coordinator := coordinator_of(database, SimulatedCluster(b=SimulatedNode())), 2)
            request = KernelRun(patterns=("unary/abs/f32/3840",), selector="node=b")
            assert finish(database, coordinator, submit(database, request)).state == "done"
            with database.exclusively("a task"):
                command("detect")
    command("db", "backup", tmp_path / "backup.db")
    command("db", "prune")
    left = """
        SELECT name FROM pg_prepared_statements
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session'
            AND name NOT IN ('client_encoding', 'application_name')
        UNION ALL SELECT relname FROM pg_class WHERE relpersistence = 't'
        UNION ALL SELECT * FROM pg_listening_channels()
    """
    with Database(pooled_url) as database, database.reading() as transaction:
        assert not transaction.connection().exec_driver_sql(left).all()
