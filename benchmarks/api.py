"""The HTTP API under many clients at once, on PostgreSQL; and the coordinator's pace meanwhile.

    python benchmarks/api.py [--clients 50] [--seconds 60] [--pause 0.5]

The server is a real `serve`, with a made-up history of 20 nodes. Each client has a token of its
own, and waits `--pause` seconds between requests on average; a command that follows a run waits 2.
One request in ten is a change, which is sent twice with one key, as after a lost answer.
The server and the clients are in a network namespace. It needs root, postgresql and iproute2.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import urllib3

from benchfleet.orchestrator.services import new_tokens

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

ADDRESS = "http://127.0.0.1:6391"
NODES, DAYS, CASES = 20, 365, 30
# How often each is read. Most requests of a lab's clients follow a run.
READS = {"runs/{run}": 10, "runs": 2, "results?run={run}": 2, "results": 2, "nodes": 1, "alerts": 1}


class Visitor:
    def __init__(self, number, token):
        self._number, self._chance = number, random.Random(number)
        self._pool = urllib3.PoolManager(
            headers={"Authorization": f"Bearer {token}"}, retries=False
        )
        self.seconds, self.made, self.errors = defaultdict(list), Counter(), []

    def ask(self, name, method, path, headers=(), **content):
        started, all_headers = time.perf_counter(), self._pool.headers | dict(headers)
        done = self._pool.request(method, f"{ADDRESS}/v1/{path}", headers=all_headers, **content)
        self.seconds[name].append(time.perf_counter() - started)
        self.errors += [f"{path}: {done.status} {done.data[:200]}"] if done.status > 299 else []
        return done

    def change(self, name, method, path, **content):
        key = {"Idempotency-Key": uuid.uuid4().hex}
        first, again = (self.ask(name, method, path, key, **content) for _ in range(2))
        self.errors += (
            [f"{path}: two answers"] if name != "note" and first.data != again.data else []
        )
        self.made[name] += 1
        return first

    def make_a_change(self):
        if (kind := self._chance.choice(["run", "import", "note"])) == "run":
            asked = {"patterns": ["unary/abs/f32/3840"], "on": "node=node-00"}
            run = self.change("run", "POST", "runs", json=asked).json()["id"]
            self.change("cancel", "POST", f"runs/{run}/cancel")
        elif kind == "import":
            rows = "".join(f"case{at},{self._chance.uniform(1, 1.01)},s\n" for at in range(10))
            path = f"imports?name=r.csv&project=ci&node=runner{self._number}"
            self.change("import", "POST", path, body=f"case,value,unit\n{rows}")
        else:
            self.change("note", "PATCH", "alerts/1", json={"note": "Seen"})

    def visit(self, seconds, pause):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(self._chance.uniform(0, 2 * pause))
            if self._chance.random() < 0.1:
                self.make_a_change()
            else:
                (name,) = self._chance.choices(list(READS), list(READS.values()))
                self.ask(name, "GET", name.format(run=self._chance.randint(1, DAYS)))
        return self


def percentiles(name, seconds):
    late = quantiles(seconds, n=20)[-1]
    print(f"{name:20} {len(seconds):6} {1e3 * median(seconds):7.0f} ms {1e3 * late:7.0f} ms at p95")


def load(tokens, seconds, pause):
    """Run the clients. The last line that it prints counts their changes and errors."""
    with ThreadPoolExecutor(len(tokens)) as pool:
        visitors = (Visitor(*pair) for pair in enumerate(tokens))
        done = list(pool.map(lambda visitor: visitor.visit(seconds, pause), visitors))
    names = sorted({name for visitor in done for name in visitor.seconds})
    times = {name: [taken for visitor in done for taken in visitor.seconds[name]] for name in names}
    for name in names:
        percentiles(name, times[name])
    percentiles("all reads", [taken for name in READS for taken in times[name]])
    print(f"{sum(map(len, times.values())) / seconds:.0f} requests a second")
    errors = [error for visitor in done for error in visitor.errors]
    print(f"{len(errors)} errors", *errors[:3], sep="\n")
    print(json.dumps(sum((visitor.made for visitor in done), Counter(errors=len(errors)))))


def pace(lab, goes_on):
    """Queue a run about every second, and return how long each waited to get its job."""
    from benchfleet.orchestrator.jobs import KernelRun
    from benchfleet.orchestrator.store import runs

    asked, waits = KernelRun(patterns=("unary/abs/f32/3840",), selector="node=node-01"), []
    waited = "SELECT served_at - created_at FROM jobs JOIN runs ON runs.id = run_id WHERE run_id = "
    while goes_on():
        with lab.database.writing() as transaction:
            run, found = runs.submit(transaction, asked.submission(), schedule="pace"), None
        while not found:
            time.sleep(random.uniform(0.5, 1.5))
            found = lab.query(f"{waited}{run}")
        waits.append(found[0][0].total_seconds())
        with lab.database.writing() as transaction:
            runs.fail(transaction, run, "it has served its purpose")
    return waits


def main(options):
    from benchfleet.agent.folders import cache_folder
    from benchfleet.orchestrator.model.access import Scope
    from support import fleets
    from support.lab import Lab
    from support.simulation import lab_of

    with Lab(Path(tempfile.mkdtemp(prefix="api-")), cache_folder()) as lab:
        fleets.make_fleet(lab.database, NODES, DAYS, CASES)
        lab.query("UPDATE leases SET expires_at = now()")
        create = partial(new_tokens.create, lab_of(lab.database))
        tokens = [create(f"client{at}", Scope.RUN).secret for at in range(options.clients)]
        lab.serve()
        lab.query("ANALYZE")
        idle_until = time.monotonic() + 10
        idle = pace(lab, lambda: time.monotonic() < idle_until)
        command = [*lab.head.prefix, sys.executable, *sys.argv]
        variables = os.environ | {"TOKENS": " ".join(tokens)}
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as clients:
            loaded = pace(lab, lambda: clients.poll() is None)
            *report, last = clients.stdout.read().splitlines()
        print(*report, "from queueing a run until the coordinator takes it up:", sep="\n")
        percentiles("idle", idle)
        percentiles("under that load", loaded)
        made, counts = Counter(json.loads(last)), {
            "run": "SELECT count(*) FROM runs WHERE kind = 'measure' AND schedule IS NULL",
            "cancel": "SELECT count(*) FROM runs WHERE state = 'cancelled'",
            "import": "SELECT count(*) / 10.0 FROM results WHERE run_id IN "
            "(SELECT id FROM runs WHERE kind = 'import')",
            "note": "SELECT json_array_length(notes) FROM alerts WHERE id = 1",
        }  # fmt: skip
        stored = {name: lab.query(query)[0][0] for name, query in counts.items()}
        for name, count in stored.items():
            print(f"{name}: {made[name]} made, {count:.0f} stored")
        return made["errors"] or any(made[name] != count for name, count in stored.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--pause", type=float, default=0.5)
    given = parser.parse_args()
    if "TOKENS" in os.environ:  # This is the copy within the server's namespace.
        load(os.environ["TOKENS"].split(), given.seconds, given.pause)
    else:
        sys.exit(bool(main(given)))
