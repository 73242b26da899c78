"""What a fleet costs: delays, overhead, memory, and growth with its size.

    python benchmarks/fleet.py [idle] [sixteen] [simulated]

It needs root, iproute2 and PostgreSQL. Real nodes are network namespaces on this machine.
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.agent.folders import cache_folder
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.analysis.precision import FEWEST_REPLICATES
from benchfleet.orchestrator.api import Client
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.store.database import Database
from support.built_in import measure
from support.lab import Lab
from support.postgres import Postgres
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    steps,
    submit,
)

KERNELS = ("matmul/peak/f32", "unary/sigmoid/f32/3840")
TRIALS = 5
ROUNDS = (
    "SELECT extract(epoch FROM started_at - created_at)::float, seconds FROM rounds "
    "JOIN jobs ON jobs.id = job_id JOIN runs ON runs.id = run_id WHERE run_id = {} ORDER BY number"
)


def idle(lab):
    host = lab.join("a")
    lab.wait_online("a")
    bare_round = lambda: measure(NodeSettings(), KERNELS).content  # noqa: E731
    bare_round()
    delays, first_rounds, gaps, ratios = [], [], [], {name: [] for name in KERNELS}
    with Client(lab.url) as client:
        for _ in range(TRIALS):
            lab.accept_any_noise()
            run = client.run(*KERNELS, time_limit=0).id
            rounds = lab.query(ROUNDS.format(run))
            delays.append(rounds[0][0])
            first_rounds.append(sum(rounds[0]))
            gaps += [later[0] - sum(earlier) for earlier, later in pairwise(rounds)]
            bare = [measured for _ in range(FEWEST_REPLICATES) for measured in bare_round()]
            for name, value in client.results(run=run)[["case", "value"]].values:
                values = [measured.readings[0].value for measured in bare if measured.case == name]
                ratios[name].append(median(values) / value)
    print(f"from submitting to the first round's start: {median(delays):.2f} s")
    print(f"from submitting to its end, with two cases measured: {median(first_rounds):.2f} s")
    print(f"gap between rounds: median {median(gaps):.3f} s, most {max(gaps):.3f} s")
    for name, each in ratios.items():
        print(
            f"{name}, speed under the agent over bare: {median(each):.3f} ({min(each):.3f} "
            f"to {max(each):.3f})"
        )
    usage = [process.memory_full_info() for process in host.processes()]
    pss, rss = (sum(getattr(info, kind) for info in usage) / 1e6 for kind in ("pss", "rss"))
    print(f"idle agent, {len(usage)} processes: {pss:.0f} MB proportional, {rss:.0f} MB resident")


def sixteen(lab):
    names, start = [f"n{number}" for number in range(16)], time.monotonic()
    for name in names:
        lab.join(name)
        lab.wait_online(name)
    joined = time.monotonic()
    with Client(lab.url) as client:
        run = client.run(KERNELS[1], time_limit=0)
        ok = (client.results(run=run.id).status == "ok").sum()
    print(f"16 nodes joined, one by one, in {joined - start:.0f} s")
    print(f"their run is {run.state} in {time.monotonic() - joined:.0f} s, with {ok} results ok")
    print(
        f"rounds stored: {len(lab.query(ROUNDS.format(run.id)))}; lost: "
        f"{lab.head.log.count('lost a round')}"
    )


def simulated():
    server = Postgres(durable=True)
    try:
        for count in (10, 100, 1000):
            with Database(server.new_database()) as database:
                cluster = SimulatedCluster(
                    **{f"n{index}": SimulatedNode() for index in range(count)}
                )
                coordinator = coordinator_of(database, cluster)
                steps(coordinator, 2)
                start = time.monotonic()
                run = finish(database, coordinator, submit(database, KernelRun(patterns=KERNELS)))
                each = (time.monotonic() - start) / count / FEWEST_REPLICATES
            print(
                f"{count} simulated nodes: {run.state}, {each * 1e3:.1f} ms to dispatch and "
                "store a round"
            )
    finally:
        server.close()


def main():
    wanted = sys.argv[1:] or ["idle", "sixteen", "simulated"]
    for section in (part for part in (idle, sixteen) if part.__name__ in wanted):
        with tempfile.TemporaryDirectory() as folder, Lab(Path(folder), cache_folder()) as lab:
            lab.serve()
            section(lab)
    if "simulated" in wanted:
        simulated()


if __name__ == "__main__":
    main()
