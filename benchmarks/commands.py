"""Each command's time, through the database and through the server, on made-up labs.

    python benchmarks/commands.py [small] [million] [ten-million]

A time runs from the command's start to its exit, as the median of five, with Python's bytecode
cached as after an install. A list's time is that of one request. It needs postgresql.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import urllib3

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.services import new_tokens
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.web import process
from support import fleets
from support.commands import BENCHFLEET
from support.postgres import Postgres
from support.simulation import lab_of

# The largest has the same nodes and cases as the second, and ten times the history.
LABS = {
    "small": {"count": 3, "days": 30, "cases": 55},
    "million": {"count": 50, "days": 365, "cases": 55},
    "ten-million": {"count": 50, "days": 365, "cases": 55, "a_day": 10},
}
LISTS = (
    *("runs", "runs/20", "results", "results?run=20", "results?all=true"),
    *("nodes", "alerts", "schedules"),
)
COMMANDS = (
    "--help",
    "results --on node=node-00",
    "results --format json",
    f"run {fleets.SLOWED} --built-in --on node=node-00 --no-wait",
    *("runs", "runs show 20", "nodes", "alerts", "alerts show 1", "report", "schedule", "doctor"),
    *("compare nodes node-00 node-01", "compare runs 10 20", "compare dates 7d now"),
    "import {file} --project imported --node runner",
    f"detect {fleets.SLOWED}",
)
_TIMES, _ENOUGH_SECONDS = 5, 10


def timed(work):
    """Return the median seconds of some work. What takes long is repeated less."""
    work()
    times = []
    while len(times) < _TIMES and sum(times) < _ENOUGH_SECONDS:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def time_command(command, variables, folder):
    def run():
        (file := folder / "new.csv").write_text(f"case,value,unit\nf,{time.time()},s\n")
        words = [BENCHFLEET, *command.format(file=file).split()]
        done = subprocess.run(words, env=variables, cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 1) or command == "doctor", (command, done.stderr)

    return timed(run)


def time_list(pool, address):
    def ask():
        answer = pool.request("GET", address)
        assert answer.status == 200, answer.data

    return timed(ask)


def measure(postgres, size, folder):
    with Database(url := postgres.new_database()) as database:
        fleets.make_fleet(database, **LABS[size])
    postgres.execute("VACUUM ANALYZE", database.url.database)
    ((count,),) = postgres.execute("SELECT count(*) FROM results", database.url.database)
    print(f"\n| {count:,} results | database | server |\n| --- | --- | --- |")
    time_lab(url, folder)
    postgres.drop(url)


def time_lab(url, folder):
    with Database(url) as database:
        token = new_tokens.create(lab_of(database), f"t{os.getpid()}", Scope.ADMIN).secret
    common = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "BENCHFLEET_HOME": str(folder)}
    with process.listen("127.0.0.1", 0) as listener, process.serving(url, listener, None, None):
        address = process.address_of(listener, tls=False)
        pool = urllib3.PoolManager(headers={"Authorization": f"Bearer {token}"})
        for path in LISTS:
            seconds = time_list(pool, f"{address}/v1/{path}")
            print(f"| GET /v1/{path} | | {1000 * seconds:.0f} ms |", flush=True)
        ways = {"BENCHFLEET_DB": url}, {"BENCHFLEET_URL": address, "BENCHFLEET_TOKEN": token}
        for command in COMMANDS:
            cells = (f"{time_command(command, common | way, folder):.2f} s" for way in ways)
            print(f"| {command} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    server = Postgres()
    try:
        with tempfile.TemporaryDirectory() as temporary:
            for name in sys.argv[1:] or LABS:
                measure(server, name, Path(temporary))
    finally:
        server.close()
