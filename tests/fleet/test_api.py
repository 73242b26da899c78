import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from benchfleet.orchestrator.api import BadInput, Client
from benchfleet.orchestrator.jobs import load
from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store.database import Database
from support import needs
from support.simulation import SimulatedCluster, SimulatedNode, coordinator_of, read, steps

CASE = "unary/sigmoid/f32/3840"


@pytest.fixture
def fleet_client():
    """Return a client of a fleet with one simulated node, whose runs stay queued."""
    with Database() as database, Client() as client:
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "test", 3600)
        steps(coordinator_of(database, SimulatedCluster(a=SimulatedNode())), 2)
        yield client


@pytest.mark.full
def test_the_documented_example_measures_this_machine_twice_in_one_process():
    manual = (needs.REPOSITORY / "docs/api.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    check = "assert run.state == 'done' and set(frame.status) == {'ok'} and frame.value.min() > 0\n"
    command = [sys.executable, "-c", (example + check) * 2]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(CASE) >= 2


def test_without_a_fleet_nothing_is_queued_for_nobody():
    with Client() as client:
        with pytest.raises(BadInput, match="no fleet"):
            client.submit("unary")
        with pytest.raises(BadInput, match="profile: input should be"):
            client.run(profile="slow")
        with pytest.raises(BadInput, match="the only node lacks"):
            client.run(on="cores>99999")
        assert client.results().empty and "value" in client.results()


def test_options_are_taken_as_the_command_line_spells_them(fleet_client):
    spellings = [
        ({"threads": 4}, "threads", (4,)),
        ({"threads": "12"}, "threads", (12,)),
        ({"threads": "all"}, "threads", ("all",)),
        ({"threads": "1, 4,all"}, "threads", (1, 4, "all")),
        ({"threads": [1, "4", "all"]}, "threads", (1, 4, "all")),
        ({"threads": np.array([1, 2])}, "threads", (1, 2)),
        ({"threads": None}, "threads", ()),
        ({"timeout": "2m"}, "case_timeout", 120),
        ({"timeout": 2.5}, "case_timeout", 2.5),
        ({"offline_wait": "1h"}, "offline_wait", 3600),
        ({"offline_wait": timedelta(minutes=1)}, "offline_wait", 60),
        ({"offline_wait": 0}, "offline_wait", 0),
        ({"one_per_cpu": 1}, "one_per_cpu", True),
        ({"profile": "full"}, "profile", "full"),
        ({"on": "avx2"}, "selector", "avx2"),
        ({"isa": "avx2"}, "isa", ("avx2",)),
        ({"isa": ["avx2", "sse4.2"]}, "isa", ("avx2", "sse4.2")),
    ]
    with Database() as database:
        for options, field, expected in spellings:
            stored = read(database, runs.get, fleet_client.submit(CASE, **options)).request
            assert getattr(load(stored), field) == expected, options


def test_a_run_is_named_by_its_number_its_digits_or_its_record(fleet_client):
    run = fleet_client.submit(CASE)
    with pytest.raises(TimeoutError):
        fleet_client.wait(str(run), timeout="0s")
    assert fleet_client.cancel(np.int64(run))
    record = fleet_client.wait(run, timeout="3m")
    assert record.state == "cancelled" and fleet_client.results(run=record).empty


def test_every_bad_argument_raises_bad_input_and_queues_nothing(fleet_client):
    bad_options = {
        "threads": [0, -1, 1.5, True, "many", b"4", [[1]], 10**9],
        "timeout": ["soon", 0, -1, True, [3], float("nan"), float("inf")],
        "offline_wait": ["-1s", -1, float("inf")],
        "on": [["avx2"], 3, "a\0"],
        "profile": [1, ["quick"]],
        "isa": [2, "avx9", [["avx2"]]],
        "one_per_cpu": ["false", 2],
        "local": ["no"],
        "thread": [4],
    }
    calls = [
        (method, (CASE,), {name: value})
        for method in (fleet_client.submit, fleet_client.run)
        for name, values in bad_options.items()
        for value in values
    ]
    for method in (fleet_client.submit, fleet_client.run, fleet_client.results):
        calls += [(method, (pattern,), {}) for pattern in ([CASE], None, 3)]
    for method in (fleet_client.wait, fleet_client.cancel):
        calls += [(method, (run,), {}) for run in (None, True, "last", 1.5, [1], 99, 10**30)]
        calls += [(method, (), {}), (method, (1,), {"force": True})]
    calls += [
        (fleet_client.wait, (1,), {"timeout": "soon"}),
        (fleet_client.results, (), {"on": ["avx2"]}),
        (fleet_client.results, (), {"run": "last"}),
        (fleet_client.results, (), {"all": "false"}),
        (fleet_client.results, (), {"format": "csv"}),
        (fleet_client.nodes, (), {"on": "avx2"}),
        (Client, (Path("results.db"),), {}),
        (Client, (), {"url": "sqlite:///results.db"}),
    ]
    for method, arguments, options in calls:
        with pytest.raises(BadInput):
            method(*arguments, **options)
    with Database() as database:
        assert read(database, runs.list_runs) == []
