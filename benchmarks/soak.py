"""A real fleet under seeded, random faults. It ends by checking that nothing was lost.

    python benchmarks/soak.py [--faults 100] [--seed 1]

It needs root, Debian's postgresql and iproute2, and `pip install time-machine`.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import cache_folder
from benchfleet.orchestrator.api import Client
from support.commands import command_line, wait_until
from support.lab import WORKER, Lab

NODES, CASES = ("a", "b"), ("unary/clamp/f32/3840", "bandwidth/read/16KiB")
PASSWORD = "a-password-of-the-soak"
OPEN = "SELECT 1 FROM runs WHERE finished_at IS NULL"

# Each must find nothing.
CHECKS = {
    "runs or jobs that are stuck": "SELECT id FROM runs WHERE state IN ('queued', 'running') "
    "UNION ALL SELECT id FROM jobs WHERE state IN ('queued', 'running')",
    "jobs that failed": "SELECT id, reason FROM jobs WHERE state <> 'done'",
    "jobs with a round lost or doubled": "SELECT id FROM jobs WHERE rounds_total <> "
    "(SELECT count(*) FROM rounds WHERE job_id = jobs.id)",
    "runs with a result lost or doubled": "SELECT id FROM runs WHERE (SELECT count(*) FROM results "
    f"WHERE run_id = runs.id) <> {len(NODES) * len(CASES)}",
    "results with samples lost or doubled": "SELECT id FROM results WHERE status = 'ok' AND "
    "(json_array_length(round_values), 5) <> (5, (SELECT count(*) FROM samples "
    "WHERE result_id = results.id))",
    "results dated by a wrong clock": "SELECT 1 FROM results JOIN runs ON runs.id = run_id "
    "WHERE measured_at NOT BETWEEN created_at AND finished_at",
}


@contextmanager
def small_disk(folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], check=True)
    try:
        yield Path(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder])


class Faults:
    """Each method breaks something, and mends it."""

    def __init__(self, lab, disk, chance):
        self._lab, self._disk, self._chance = lab, disk, chance

    def _node(self):
        return self._lab.hosts[self._chance.choice(NODES)]

    def _pause(self, longest):
        time.sleep(self._chance.uniform(0, longest))

    def _kill(self, containing):
        for process in self._node().processes(containing)[-1:]:
            with suppress(psutil.Error):
                process.kill()

    def _restart(self, host, **variables):
        assert host is self._lab.head or host.service.poll() is None, host.log
        host.stop(signal.SIGKILL)
        wait_until(lambda: not host.processes())
        host.start(**variables)

    def kill_a_worker(self):
        self._kill(WORKER)

    def kill_a_ray_process(self):
        self._kill(self._chance.choice(["ray::", "raylet/raylet"]))

    def kill_an_agent(self):
        self._restart(self._node())

    def kill_the_coordinator(self):
        self._restart(self._lab.head)

    def partition(self):
        host = self._lab.hosts[self._chance.choice([*NODES, "head", "db"])]
        host.unplug()
        self._pause(self._chance.choice([3, 25]))  # Shorter than Ray's patience, or longer.
        host.plug()

    def crash_the_database(self):
        self._lab.postgres.stop()
        self._pause(3)
        self._lab.postgres.start()

    def fill_the_databases_disk(self):
        with suppress(OSError), (self._disk / "filling").open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        self._pause(6)
        (self._disk / "filling").unlink()
        self.crash_the_database()  # As its owner would, if it had not crashed by itself.

    def set_a_clock_off(self):
        """Python's, in every process of a host, until its next restart. Ray's C++ is spared."""
        host = self._chance.choice([self._node(), self._node(), self._lab.head])
        shift = self._chance.choice([-3 * 86_400, 7200])
        travel = f"import time, time_machine; time_machine.travel(time.time() + {shift}).start()"
        (host.folder / "sitecustomize.py").write_text(travel)
        self._restart(host, PYTHONPATH=str(host.folder))


def footprint(lab):
    """Of the coordinator's host and the nodes: processes, their memory, and Ray's folders."""
    processes = [process for name in (*NODES, "head") for process in lab.hosts[name].processes()]
    memory = sum(process.memory_full_info().pss for process in processes)
    files = [file for folder in Path("/tmp").glob("bf-????????") for file in folder.rglob("*")]
    secrets = (PASSWORD, lab.token.read_text().strip())
    texts = [*map(command_line, processes), *(lab.hosts[name].log for name in (*NODES, "head"))]
    assert not any(secret in text for secret in secrets for text in texts)
    disk = sum(file.lstat().st_size for file in files)
    return f"{len(processes)} processes, {memory >> 20} MiB of memory, {disk >> 10} KiB in /tmp"


def soak(lab, faults, count, chance):
    names, done, submitted = [name for name in vars(Faults) if name[0] != "_"], Counter(), []

    def settle():
        wait_until(lambda: keep_serving(lab) or not lab.query(OPEN), 900, every=1)
        lab.wait_online(*NODES)
        time.sleep(5)
        print(f"after {done.total()} faults: {footprint(lab)}", flush=True)

    with Client(lab.url) as client:
        submitted.append(client.submit(*CASES))
        settle()
        while done.total() < count:
            with suppress(BenchfleetError):  # It is refused while the coordinator is down.
                while len(lab.query(OPEN)) < 2:
                    submitted.append(client.submit(*CASES))
            keep_serving(lab)
            lab.accept_any_noise()
            getattr(faults, name := chance.choice(names))()
            done[name] += 1
            print(done.total(), name, file=sys.stderr)
            if done.total() % 3 == 0:  # Faults overlap, and yet the work goes on.
                await_a_round(lab)
            if done.total() in (count // 2, count):
                settle()
    assert lab.query("SELECT id FROM runs ORDER BY id") == [(run,) for run in submitted]
    print(
        dict(done),
        f"\n{len(submitted)} runs;",
        lab.query("SELECT status, count(*) FROM results GROUP BY 1"),
    )
    found = {name: lab.query(query) for name, query in CHECKS.items()}
    found["tracebacks"] = [name for name in (*NODES, "head") if "Traceback" in lab.hosts[name].log]
    for name, rows in found.items():
        print(f"{name}: {len(rows)}", *rows[:3])
    return not any(found.values())


def await_a_round(lab):
    before = lab.query(stored := "SELECT count(*) FROM rounds")
    wait_until(lambda: keep_serving(lab) or lab.query(stored) > before or not lab.query(OPEN), 300)


def keep_serving(lab):
    """`serve` ends if the database is away as it starts. Its service file then starts it again."""
    if lab.head.service.poll() is not None:
        assert "cannot use the database" in lab.head.log.splitlines()[-1], lab.head.log
        lab.head.start()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options, logs = parser.parse_args(), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Each host's log is under {logs}", flush=True)
    with ExitStack() as stack:
        tiny = stack.enter_context(small_disk(stack.enter_context(tempfile.TemporaryDirectory())))
        fleet = stack.enter_context(Lab(logs, cache_folder(), database_disk=tiny))
        fleet.network_url = fleet.network_url.replace("postgres@", f"postgres:{PASSWORD}@")
        fleet.serve()
        for node in NODES:
            fleet.join(node)
        fleet.wait_online(*NODES)
        seeded = random.Random(options.seed)
        passed = soak(fleet, Faults(fleet, tiny, seeded), options.faults, seeded)
    sys.exit(not passed)
