import os

import pytest
from hypothesis import settings

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.fingerprint import fingerprint
from benchfleet.kernels.vector.target import Target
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


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/test.db"
        return
    server = request.getfixturevalue("postgres_server")
    yield (url := server.new_database())
    server.drop(url)  # Now, since files that have reached the disk are slow to delete.


@pytest.fixture
def database(database_url):
    from benchfleet.orchestrator.store.database import Database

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
