import os
import shutil

import pytest
from hypothesis import settings

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.fingerprint import fingerprint
from benchfleet.kernels.vector.target import Target
from benchfleet.orchestrator.store.database import Database
from support import needs, postgres

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

COMPILED = needs.REPOSITORY / ".pytest_cache/compiled"


def pytest_configure(config):
    """Kernels in the tests' own process are compiled for this machine's best level."""
    os.environ["BENCHFLEET_HOME"] = str(COMPILED.with_name("home"))
    cpu = describe(NodeSettings()).cpu
    target = Target.choose(cpu.arch, cpu.features)
    os.environ.update(target.environment())
    os.environ["NUMBA_CACHE_DIR"] = str(COMPILED / "in-process" / fingerprint() / str(target))
    (COMPILED / "kernels").mkdir(parents=True, exist_ok=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own state and host lock; only the cache is shared."""
    folder = tmp_path / "home"
    folder.mkdir()
    # Builds are safe only under one host lock, so tests that run at once must not share them.
    of_worker = COMPILED / os.environ.get("PYTEST_XDIST_WORKER", "alone")
    if not of_worker.exists():
        of_worker.mkdir()
        (of_worker / "kernels").symlink_to("../kernels")
    (folder / "cache").symlink_to(of_worker)
    monkeypatch.setenv("BENCHFLEET_HOME", str(folder))
    monkeypatch.setenv("BENCHFLEET_HOST_LOCK", str(folder / "host.lock"))
    for name in ("BENCHFLEET_DB", "BENCHFLEET_URL", "BENCHFLEET_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(scope="session")
def compiled():
    return COMPILED


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        needs.lacking("the system package postgresql")
    server = postgres.Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    Database(file := tmp_path_factory.mktemp("template") / "test.db").close()
    return file


@pytest.fixture(scope="session")
def postgres_template(postgres_server):
    Database(url := postgres_server.new_database()).close()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database. For a test that has it opened, a template saves running the migrations."""
    with_schema = "database" in request.fixturenames
    if request.param == "sqlite":
        if with_schema:
            shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "test.db")
        yield f"sqlite:///{tmp_path}/test.db"
        return
    server = request.getfixturevalue("postgres_server")
    template = [request.getfixturevalue("postgres_template")] if with_schema else []
    yield (url := server.new_database(*template))
    server.drop(url)  # Now, since files that have reached the disk are slow to delete.


@pytest.fixture
def database(database_url):
    with Database(database_url) as opened:
        yield opened


@pytest.fixture
def team():
    """Three threads, wherever they may run. They may use a matrix unit."""
    from benchfleet.kernels.harness import Placement, Team
    from benchfleet.kernels.vector.matrix_unit import request_permission

    if Target.of_process().has("amx"):
        assert not request_permission()

    class Unpinned(Team):
        def pin(self, cpus):
            pass

    made = Unpinned(Placement([0, 0, 0], l2_bytes=64 << 10))
    yield made
    made.close()
