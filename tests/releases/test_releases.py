"""What each release stored opens whole, and its JSON keeps every field."""

import json
import shutil
from pathlib import Path

import pytest

from benchfleet.orchestrator.store.database import Database
from support import in_process
from support.simulation import SimulatedCluster, SimulatedNode, coordinator_of, finish, steps

RELEASES = sorted(Path(__file__).parent.glob("*.db"))


def assert_within(old, new):
    """Later releases may add fields."""
    if isinstance(old, dict):
        for name in old:
            assert_within(old[name], new[name])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_within(*pair)
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old)


def assert_whole(file, url):
    shown = json.loads(file.with_suffix(".json").read_text())
    for command, old in shown.items():
        new = in_process.benchfleet(*command.split(), "--db", url, "--format", "json").stdout
        assert_within(old, json.loads(new))
    with Database(url) as database:
        steps(
            coordinator := coordinator_of(
                database, SimulatedCluster(a=SimulatedNode(labels={"rack": "a"}))
            ),
            2,
        )
        (queued,) = (run["id"] for run in shown["runs"] if run["state"] == "queued")
        assert finish(database, coordinator, queued).state == "done"


@pytest.mark.parametrize("file", RELEASES, ids=lambda it: it.stem)
def test_it_opens(file, tmp_path):
    assert_whole(file, f"sqlite:///{shutil.copy(file, tmp_path)}")


@pytest.mark.parametrize("file", RELEASES, ids=lambda it: it.stem)
def test_it_restores(file, database_url):
    in_process.benchfleet("db", "restore", file, "--db", database_url)
    assert_whole(file, database_url)
