import shutil

import pytest
from playwright.sync_api import expect

from benchfleet.orchestrator.store.database import Database
from support import browser, fleets, uneven_lab

expect.set_options(timeout=60_000)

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
    "matmul/blas/f32/1024x1024x1024",
    "matmul/blas/f32/1024x1024x1024/threads=all",
    "matmul/decode/q4/14336x1x4096/threads=all",
]


@pytest.fixture(scope="session")
def fleet_file(tmp_path_factory):
    """Fifty made-up nodes, with a year of history."""
    path = tmp_path_factory.mktemp("fleet") / "fleet.db"
    with Database(f"sqlite:///{path}") as database:
        fleets.make_fleet(database, cases=CASES)
    return path


@pytest.fixture(scope="session")
def uneven_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    uneven_lab.fill(f"sqlite:///{folder}/lab.db", folder)
    return folder / "lab.db"


@pytest.fixture(scope="module")
def served(uneven_file, tmp_path_factory):
    """A copy of the uneven lab with its dashboard: the database's URL, the address, a browser."""
    url = f"sqlite:///{shutil.copy(uneven_file, tmp_path_factory.mktemp('served'))}"
    with browser.dashboard(url) as (address, _), browser.chromium() as chromium:
        yield url, address, chromium


@pytest.fixture
def visit(served, monkeypatch):
    """Opens an address of the uneven lab in a new tab. Commands use that lab's database."""
    url, address, chromium = served
    monkeypatch.setenv("BENCHFLEET_DB", url)
    context = chromium.new_context(base_url=address)

    def opened(path, size=browser.LAPTOP):
        (tab := context.new_page()).set_viewport_size(size)
        tab.goto(path)
        return browser.drawn(tab)

    yield opened
    faults = [tab.get_by_test_id("stException").all_inner_texts() for tab in context.pages]
    context.close()
    assert not any(faults), faults
