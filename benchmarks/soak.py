"""A real fleet under seeded, random faults. It ends by checking that nothing was lost.

    python benchmarks/soak.py [--faults 100] [--reached 50] [--seed 1]

The lab starts at the last release, and is upgraded with runs queued and the migration killed at
random moments. After that, a client on a host of its own queues runs through the HTTP API, and a
followed project gains slowdowns whose commits `serve` has to find. Last, an armv7 board and
three Slurm nodes join, and get `--reached` cut connections, reboots and cancelled jobs.

It needs a git clone, root, `make armv7`, `pip install time-machine`, and the system packages
that CONTRIBUTING.md names for `make test-full`.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import soak_reached
from benchfleet.agent.folders import cache_folder
from support import upgrading
from support.commands import BENCHFLEET, as_json, command_line, wait_until
from support.lab import WORKER, Lab
from support.projects import Repo, fixed

NODES, CASES = ("a", "b", "builder"), ("unary/clamp/f32/3840", "bandwidth/read/16KiB")
PASSWORD = "a-password-of-the-soak"
OPEN = "SELECT 1 FROM runs WHERE finished_at IS NULL"
OF_KERNELS = "project_id = (SELECT id FROM projects WHERE name = 'benchfleet')"
QUEUE = ("run", "--built-in", *CASES, "--on", "node!=builder", "--no-wait", "--format", "json")
DUE = "SELECT 1 FROM schedules WHERE next_at <= now()"
MIGRATING = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
FAULTS_PER_CULPRIT = 30

# Each must find nothing.
CHECKS = {
    "runs or jobs that are stuck": "SELECT id FROM runs WHERE state IN ('queued', 'running') "
    "UNION ALL SELECT id FROM jobs WHERE state IN ('queued', 'running')",
    "jobs that failed": "SELECT id, reason FROM jobs WHERE state <> 'done'",
    "jobs with a round lost or doubled": "SELECT id FROM jobs WHERE rounds_total <> "
    "(SELECT count(*) FROM rounds WHERE job_id = jobs.id)",
    "runs with a result lost or doubled": "SELECT id FROM runs WHERE (SELECT count(*) FROM results "
    f"WHERE run_id = runs.id) <> {len(CASES)} * (SELECT count(*) FROM jobs WHERE run_id = runs.id) "
    f"AND {OF_KERNELS}",
    "runs without their entry in the audit log": "SELECT run_id FROM submitters WHERE actor = "
    "'token soak' AND (SELECT count(*) FROM actions WHERE summary = 'queued run ' || run_id) <> 1",
    "revisions that were screened twice": "SELECT revision_id FROM runs WHERE kind = 'screen' "
    "GROUP BY revision_id HAVING count(*) > 1",
    "results with samples lost or doubled": "SELECT id FROM results WHERE status = 'ok' AND "
    "(json_array_length(round_values) < 5 OR json_array_length(round_values) <> "
    "(SELECT count(*) FROM samples WHERE result_id = results.id))",
    # Each round measures the case that needs the most.
    "rounds without their values": "SELECT jobs.id FROM jobs JOIN runs ON runs.id = jobs.run_id "
    f"WHERE {OF_KERNELS} AND rounds_done <> (SELECT max(json_array_length(round_values)) FROM "
    "results JOIN series ON series.id = series_id WHERE run_id = runs.id "
    "AND series.node_id = jobs.node_id)",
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
        host = self._lab.hosts[self._chance.choice([*NODES, "head", "db", "client"])]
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
    secrets = (PASSWORD, lab.token.read_text().strip(), "bft_")
    texts = [*map(command_line, processes), *(lab.hosts[name].log for name in (*NODES, "head"))]
    assert not any(secret in text for secret in secrets for text in texts)
    disk = sum(file.lstat().st_size for file in files)
    return f"{len(processes)} processes, {memory >> 20} MiB of memory, {disk >> 10} KiB in /tmp"


class Submitter(threading.Thread):
    """Keeps two runs open, through the API. The faults hit its requests wherever they are."""

    def __init__(self, lab):
        super().__init__(daemon=True)
        self._lab, self.busy = lab, threading.Lock()
        self.accepted, self.refusals = [], []
        token = as_json("token", "create", "soak", "--scope", "run", "--db", lab.url)["token"]
        self._variables = {"BENCHFLEET_URL": f"http://{lab.head.address}:6391"}
        self._variables |= {"BENCHFLEET_TOKEN": token}

    def run(self):
        host = self._lab.hosts["client"]
        command, variables = [*host.prefix, BENCHFLEET, *QUEUE], host.environment(**self._variables)
        while True:
            time.sleep(0.5)
            with self.busy, suppress(psycopg.Error):
                if len(self._lab.query(f"{OPEN} AND {OF_KERNELS}")) < 2:
                    done = subprocess.run(command, env=variables, capture_output=True, text=True)
                    self.accepted += [run["id"] for run in json.loads(done.stdout or "[]")]
                    self.refusals += [done.stderr] if done.returncode else []


class FollowedProject:
    """Its values come from a file, so that only a fault can make an investigation go wrong."""

    def __init__(self, lab, chance):
        self._lab, self._chance, self.planted = lab, chance, []
        self._repo = Repo(lab.folder / "project", fixed(a=1))
        where = ("--repository", self._repo.folder, "--on", "node=builder", "--db", lab.url)
        as_json("schedule", "add", "nightly", "--cron", "0 0 1 1 *", *where)
        self._measure()

    def gain_a_slowdown(self):
        """Add ten commits, unless the last ten are still being measured."""
        if self._lab.query(f"{OPEN} AND schedule IS NOT NULL") or self._lab.query(DUE):
            return
        guilty = self._chance.randrange(10)
        for number in range(10):
            slower = fixed(a=1.2 ** (len(self.planted) + 1)) if number == guilty else {}
            commit = self._repo.commit({"notes": f"{len(self.planted)} {number}"} | slower)
            self.planted += [commit] if slower else []
        self._measure()

    def _measure(self):
        self._lab.query("UPDATE schedules SET next_at = now()")

    def named(self):
        alerts = as_json("alerts", "list", "--all", "--db", self._lab.url)
        found = [alert["investigation"] for alert in alerts if alert["investigation"]]
        asked = sorted(run for investigation in found for run in investigation["runs"])
        return {
            culprit["revision"] for investigation in found for culprit in investigation["culprits"]
        }, asked


def start_at_the_first_release(lab, faults, chance):
    """Return the runs that were queued before the upgrade."""

    def break_migrations():
        for _ in range(5):
            command = [BENCHFLEET, "db", "upgrade", "--db", lab.url]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as migration:
                wait_until(lambda: lab.query(MIGRATING) or migration.poll() is not None, every=0.01)
                time.sleep(chance.uniform(0, 0.6))
                chance.choice([migration.kill, faults.crash_the_database])()
            print("schema after a broken migration:", *lab.query("TABLE alembic_version")[0])

    command = [lab.program, *QUEUE, "--db", lab.url]
    queued = [json.loads(subprocess.check_output(command))[0]["id"] for _ in range(3)]
    await_a_round(lab)
    upgrading.upgrade(lab, NODES, break_migrations)
    lab.head.stop()
    lab.serve("--http-host", lab.head.address, "--investigate", "24h")
    lab.wait_online(*NODES)
    return queued


def soak(lab, faults, count, chance):
    names, done = [name for name in vars(Faults) if name[0] != "_"], Counter()
    submitted = start_at_the_first_release(lab, faults, chance)
    submitter, project = Submitter(lab), FollowedProject(lab, chance)

    def settle():
        with submitter.busy:
            busy_at = started = time.monotonic()
            while time.monotonic() < min(busy_at + 25, started + 1800):
                keep_serving(lab)
                lab.accept_any_noise()
                busy_at = time.monotonic() if lab.query(OPEN) else busy_at
                time.sleep(1)
            lab.wait_online(*NODES)
            print(f"after {done.total()} faults: {footprint(lab)}", flush=True)
            if done.total() == count:
                return check(lab, submitted, submitter, project)
        return None

    submitter.start()
    settle()
    while True:
        keep_serving(lab)
        lab.accept_any_noise()
        if done.total() >= len(project.planted) * FAULTS_PER_CULPRIT:
            project.gain_a_slowdown()
        getattr(faults, name := chance.choice(names))()
        done[name] += 1
        print(done.total(), name, file=sys.stderr)
        if done.total() % 3 == 0:  # Faults overlap, and yet the work goes on.
            await_a_round(lab)
        if done.total() == count:
            print(dict(done))
            return settle()
        if done.total() == count // 2:
            settle()


def check(lab, submitted, submitter, project):
    def ids(condition):
        return Counter(run for (run,) in lab.query(f"SELECT id FROM runs WHERE {condition}"))

    stored, accepted = ids(OF_KERNELS), Counter(submitted + submitter.accepted)
    named, asked = project.named()
    print(
        f"{accepted.total()} runs accepted, and {len(submitter.refusals)} submissions given up;",
        f"{len(project.planted)} planted commits, and {len(asked)} runs to find them;",
        lab.query("SELECT status, count(*) FROM results GROUP BY 1"),
    )
    found = {name: lab.query(query) for name, query in CHECKS.items()}
    found["accepted runs that are lost"] = list(accepted - stored)
    found["runs that nobody was told of"] = list(stored - accepted)
    found["investigations' runs that are doubled"] = list(ids("kind = 'bisect'") - Counter(asked))
    found["culprits that were missed or wrong"] = list(named ^ set(project.planted))
    found["tracebacks"] = [name for name in (*NODES, "head") if "Traceback" in lab.hosts[name].log]
    return report(found)


def report(found):
    for name, rows in found.items():
        print(f"{name}: {len(rows)}", *rows[:3])
    return not any(found.values())


def soak_the_reached(lab, count, chance):
    found = soak_reached.soak(lab, count, chance)
    return report(found | {name: lab.query(query) for name, query in CHECKS.items()})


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
    parser.add_argument("--reached", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options, logs = parser.parse_args(), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Each host's log is under {logs}", flush=True)
    with ExitStack() as stack:
        old = upgrading.install_last_release(logs / "release") if options.faults else BENCHFLEET
        tiny = stack.enter_context(small_disk(stack.enter_context(tempfile.TemporaryDirectory())))
        fleet = stack.enter_context(Lab(logs, cache_folder(), database_disk=tiny, program=old))
        fleet.network_url = fleet.network_url.replace("postgres@", f"postgres:{PASSWORD}@")
        fleet.serve()
        seeded, passed = random.Random(options.seed), True
        if options.faults:
            for node in NODES:
                fleet.join(node, "--allow-projects")
            fleet.host("client")
            fleet.wait_online(*NODES)
            passed = soak(fleet, Faults(fleet, tiny, seeded), options.faults, seeded)
        if options.reached:
            passed &= soak_the_reached(fleet, options.reached, seeded)
    sys.exit(not passed)
