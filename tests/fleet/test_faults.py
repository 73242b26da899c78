"""Faults in the middle of a run, on a fleet of two native nodes and an emulated ARM one."""

import signal
import time
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from benchfleet.orchestrator.api import Client
from benchfleet.orchestrator.fleet.planning import PASSES
from support import needs
from support.commands import benchfleet, wait_until
from support.lab import WORKER, Lab, WorkerWatch

pytestmark = pytest.mark.full

CASES = ("unary/clamp/f32/3840", "bandwidth/read/16KiB")
NODES = ("a", "b", "arm")


def measuring(host):
    """The worker that measures, as opposed to one that probes."""

    def find():
        with suppress(psutil.Error):
            return next(
                (it for it in host.processes(WORKER) if "NUMBA_CPU_NAME" in it.environ()), None
            )

    return wait_until(find, every=0.02)


def kill_a_worker(lab):
    measuring(lab.hosts["a"]).kill()
    return "failed"


def hang_a_job(lab):
    measuring(lab.hosts["a"]).suspend()
    return "timeout"


def kill_rays_worker(lab):
    measuring(lab.hosts["a"]).parent().kill()


def kill_an_agent(lab):
    measuring(host := lab.hosts["a"])
    host.stop(signal.SIGKILL)
    wait_until(lambda: not host.processes())
    host.start()


def kill_the_coordinator(lab):
    measuring(lab.hosts["a"])
    lab.head.stop(signal.SIGKILL)
    wait_until(lambda: not lab.head.processes())
    lab.head.start()


def restart_postgresql(lab):
    measuring(lab.hosts["a"])
    lab.postgres.stop()
    time.sleep(20)  # Longer than the lease, and than a round.
    lab.postgres.start()


def partition_a_node(lab):
    measuring(lab.hosts["a"])
    seen = lab.head.log.count("a is offline")
    lab.hosts["a"].unplug()
    wait_until(lambda: lab.head.log.count("a is offline") > seen)
    lab.hosts["a"].plug()


def start_a_second_coordinator(lab):
    host = lab.host("second")
    done = benchfleet(
        "serve", "--db", lab.network_url, status=3, prefix=host.prefix, env=host.environment()
    )
    assert "another coordinator" in done.stderr


FAULTS = [
    kill_a_worker,
    hang_a_job,
    kill_rays_worker,
    kill_an_agent,
    kill_the_coordinator,
    restart_postgresql,
    partition_a_node,
    start_a_second_coordinator,
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, compiled):
    needs.lab_rights()
    folder = tmp_path_factory.mktemp("lab")
    emulated = needs.emulated_python("neoverse-n1", folder)
    with Lab(folder, compiled) as made:
        made.serve()
        for name in NODES:
            made.join(name, *(["--python", emulated] if name == "arm" else []))
        yield made
        for host in [*(made.hosts[name] for name in NODES), made.head]:
            assert host.stop() == 0
            wait_until(lambda host=host: not host.processes())
            assert "Traceback" not in host.log


@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_survives(lab, fault):
    lab.wait_online(*NODES)
    lab.accept_any_noise()
    watch = WorkerWatch()
    with Client(lab.url) as client:
        run = client.submit(*CASES, timeout=90 if fault is hang_a_job else 300)
        started = (
            f"SELECT 1 FROM jobs JOIN nodes n ON n.id = node_id WHERE run_id = {run} AND name = "
            "'a' AND rounds_done > 0"
        )
        wait_until(lambda: lab.query(started))
        cost = fault(lab)
        assert client.wait(run, timeout=900).state == "done"
        results = client.results(run=run)
    watch.done.set()

    assert len(results) == len(CASES) * len(NODES)
    assert results[results.status != "ok"][["node", "status"]].values.tolist() == (
        [["a", cost]] if cost else []
    )
    assert set(results[results.node == "arm"].cpu_name) == {"emulated aarch64"}
    for (job,) in lab.query(f"SELECT id FROM jobs WHERE run_id = {run}"):
        rounds = lab.query(
            "SELECT number, extract(epoch FROM started_at)::float, seconds FROM rounds "
            f"WHERE job_id = {job} ORDER BY 1"
        )
        assert [number for number, _, _ in rounds] == list(range(PASSES))
        assert all(start + seconds <= later[1] for (_, start, seconds), later in pairwise(rounds))
    sampled = (
        f"SELECT count(*) FROM samples JOIN results r ON r.id = result_id WHERE run_id = {run} "
        "AND status = 'ok' GROUP BY r.id"
    )
    assert set(lab.query(sampled)) == {(PASSES,)}
    for name in NODES:
        assert watch.most_on(lab.hosts[name]) == 1
        wait_until(lambda name=name: not lab.hosts[name].processes(WORKER))
