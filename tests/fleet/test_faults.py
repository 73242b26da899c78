"""Faults in the middle of a run, on real fleets. The full set has an emulated ARM node too."""

import signal
import time
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from benchfleet.orchestrator.analysis.precision import FEWEST_REPLICATES
from benchfleet.orchestrator.api import Client
from support import needs
from support.commands import alive, as_json, benchfleet, command_line, wait_until
from support.lab import WORKER, Lab, WorkerWatch
from support.projects import Repo, values

CASES = ("unary/clamp/f32/3840", "bandwidth/read/16KiB")
NODES = ("a", "b", "arm")


def measuring(host):
    """The worker that measures, as opposed to one that probes."""

    def find():
        with suppress(psutil.Error):
            return next(
                (
                    worker
                    for worker in host.processes(WORKER)
                    if "NUMBA_CPU_NAME" in worker.environ()
                ),
                None,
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


def freeze_rays_worker(lab):
    """It holds the host lock, and cannot hear that it is cancelled."""
    ancestors = measuring(lab.hosts["a"]).parents()
    (
        task := next(process for process in ancestors if command_line(process).startswith("ray::"))
    ).suspend()
    wait_until(lambda: not alive([task]), 180)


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
    freeze_rays_worker,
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


@pytest.mark.full
@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_survives(lab, fault):
    lab.wait_online(*NODES)
    lab.accept_any_noise()
    watch = WorkerWatch()
    with Client(lab.url) as client:
        run = client.submit(*CASES, timeout=90 if fault is hang_a_job else 300, time_limit=0)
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
        assert [number for number, _, _ in rounds] == list(range(len(rounds)))
        assert all(start + seconds <= later[1] for (_, start, seconds), later in pairwise(rounds))
    sampled = (
        f"SELECT count(*) FROM samples JOIN results r ON r.id = result_id WHERE run_id = {run} "
        "AND status = 'ok' GROUP BY r.id"
    )
    assert set(lab.query(sampled)) == {(FEWEST_REPLICATES,)}
    for name in NODES:
        assert watch.most_on(lab.hosts[name]) == 1
        wait_until(lambda name=name: not lab.hosts[name].processes(WORKER))


# Its benchmark notes its process id and waits to be let through, so no fault can come too late.
HELD_PROJECT = """project = "held"
[[suite]]
name = "held"
kind = "report"
command = '''echo $$ >> {started}
until [ -e {released} ]; do sleep 0.1; done
cp values.csv {{output}}'''
timeout = "10m"
"""


@pytest.mark.full
def test_a_run_survives_a_lost_round_and_a_database_that_comes_and_goes(tmp_path, home):
    needs.lab_rights()
    started, released = tmp_path / "started", tmp_path / "released"
    started.touch()
    config = HELD_PROJECT.format(started=started, released=released)
    project = Repo(tmp_path / "project", {"benchfleet.toml": config, "values.csv": values(a=2)})
    with Lab(tmp_path, home / "cache") as lab, Client(lab.url) as client:
        lab.postgres.stop()
        options = "--host", lab.head.address, "--token-file", lab.token
        lab.head.start("serve", *options, BENCHFLEET_DB=lab.network_url)
        wait_until(lambda: "Waiting for its server" in lab.head.log)
        lab.postgres.start()
        wait_until(lambda: "agent --join" in lab.head.log)
        lab.join("a", "--allow-projects")
        lab.wait_online("a")
        (queued,) = as_json("run", "--no-wait", "--db", lab.url, cwd=project.folder)

        benchmark = psutil.Process(int(wait_until(started.read_text)))
        next(parent for parent in benchmark.parents() if "ray::" in command_line(parent)).kill()
        wait_until(lambda: len(started.read_text().split()) == 2)
        lab.postgres.stop()
        released.touch()
        wait_until(lambda: "Finished rounds are held" in lab.head.log)
        lab.postgres.start()

        def ended():
            lab.accept_any_noise()
            return lab.query("SELECT 1 FROM runs WHERE finished_at IS NOT NULL")

        wait_until(ended, seconds=900)
        record = client.wait(queued["id"])
        assert record.state == "done", record.reason
        assert client.results(run=record.id)[["status", "value"]].values.tolist() == [["ok", 2]]
        assert lab.query("SELECT count(*) FROM rounds") == [(record.jobs[0].rounds_total,)]
        assert "was lost" in lab.query("SELECT log FROM jobs")[0][0]
