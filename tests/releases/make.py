"""Makes the database that every later release must open, and notes what it shows.

    PYTHONPATH=tests python tests/releases/make.py

Run it once for a release, and never change what it wrote. All of its measurements are made up.
"""

import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchfleet.agent import VERSION
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import metric_named
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.gpu.names import Adapter
from benchfleet.orchestrator.jobs import Gate, KernelRun
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.verdicts import GateSettings
from benchfleet.orchestrator.services.run_requests import of_sources
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database
from support import histories, in_process, projects, simulation
from support.commands import as_json, benchfleet

CASES = ("unary/sigmoid/f32/3840", "unary/abs/f32/3840", "bandwidth/copy/1MiB/device=gpu")
SHOWN = (
    "results --all",
    "alerts list --all",
    "runs",
    "runs show 1",
    "schedule",
    "nodes",
    "gate --run 2",
    "results --all --metric all",
    "token",
)


def fill(database, folder):
    card = Adapter("Example GPU", "discrete", "Vulkan", "1.0", "0001:0001", {})
    described = replace(simulation.machine(), adapters=(card,))
    node = simulation.SimulatedNode(described, {"rack": "a"}, statuses={CASES[1]: Status.WRONG})
    builder = in_process.RealNode(NodeSettings("builder", allow_projects=True))
    coordinator = simulation.coordinator_of(
        database, simulation.SimulatedCluster(a=node, builder=builder)
    )
    simulation.steps(coordinator, 2)

    def carry_out(request):
        simulation.finish(database, coordinator, simulation.submit(database, request))

    carry_out(KernelRun(patterns=CASES, selector="rack=a"))
    repo = projects.Repo(folder / "demo", projects.fixed(a=1, b=1))
    repo.write(projects.fixed(a=0.5, b=1))
    checkout = Checkout(repo.folder)
    sides = checkout.fork_and_head("main", None)
    gate = of_sources(
        Gate,
        GateOptions(),
        checkout.upload(simulation.lab_of(database), sides),
        gate=GateSettings(),
    )
    carry_out(gate)
    histories.store(database, histories.entries("parse", "old", histories.noisy(30, at20=0.2)))
    memory = metric_named("memory", "B", "lower")
    histories.store(database, histories.entries("parse", "old", [4096, 4096], metric=memory))
    benchfleet("token", "create", "ci", "--scope", "run", "--project", "demo")
    simulation.lab_of(database).detection.after_run(3)
    benchfleet("alerts", "acknowledge", 1, "--note", "a note")
    benchfleet("rename", "parse", "parse/json")
    with database.writing() as transaction:
        leases.take(transaction, leases.FLEET, "made up", 0)
    benchfleet("schedule", "add", "nightly", "--cron", "@daily", "matmul")
    simulation.submit(database, KernelRun(patterns=CASES[:1], selector="rack=a"))


if __name__ == "__main__":
    file = Path(__file__).with_name(f"{VERSION}.db")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHFLEET_HOME"] = scratch
        plain = mock.patch(
            "benchfleet.agent.projects.round.describe", lambda _: simulation.machine()
        )
        with plain, mock.patch("benchfleet.agent.tasks.describe", plain.new), Database() as made:
            fill(made, Path(scratch))
        benchfleet("db", "backup", file)
        shown = {command: as_json(*command.split()) for command in SHOWN}
    file.with_suffix(".json").write_text(json.dumps(shown, separators=(",", ":")) + "\n")
