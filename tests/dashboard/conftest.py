import pytest

from benchfleet.orchestrator.store.database import Database
from support import fleets

CASES = [
    fleets.SLOWED,
    f"{fleets.SLOWED}/isa=scalar",
    fleets.WORN,
    "bandwidth/read/16KiB",
    "bandwidth/latency/16KiB",
    "matmul/peak/f32",
    "matmul/peak/f32/threads=all",
    "matmul/gemm/f32/1024x1024x1024",
    "matmul/gemm/f32/1024x1024x1024/threads=all",
]


@pytest.fixture(scope="session")
def fleet_file(tmp_path_factory):
    """Fifty made-up nodes, with a year of history."""
    path = tmp_path_factory.mktemp("fleet") / "fleet.db"
    with Database(f"sqlite:///{path}") as database:
        fleets.make_fleet(database, cases=CASES)
    return path
