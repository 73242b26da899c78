"""Stores made-up latest results of built-in cases, as a measurement or an import leaves them."""

from dataclasses import replace
from datetime import UTC, datetime

from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin
from benchfleet.agent.measure.messages import Status
from benchfleet.kernels import catalog
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.cases import refresh_latest
from benchfleet.orchestrator.store.writer import Writer
from support.simulation import machine


def join(transaction, *names):
    """Put nodes in a fleet whose coordinator is alive."""
    leases.take(transaction, leases.FLEET, "made up", 600)
    for name in names:
        nodes.register(transaction, name, machine())
        nodes.join_fleet(transaction, name, {}, allow_projects=False)


def _writer(transaction):
    run = runs.submit(transaction, KernelRun().submission())
    runs.end(transaction, run, RunState.DONE)
    return Writer(transaction, run)


def add(transaction, node, cases, speed=1.0, *, cores=4, units=None, bare=False, **fields):
    """Give a node a result for each case. On each thread it is `speed` times the usual.

    `units` limits the rates that are stored. A `bare` result has no rates, thread count or
    parameters, like one from a CSV file. `hardware` is the node's machine, `device` its GPU,
    `environment` its facts, and `revision` its code. Other keywords are the result's own fields.
    """
    nodes.register(transaction, node, hardware := fields.pop("hardware", None) or machine())
    cpu = KnownCpu(hardware.cpu.key, hardware.cpu.arch, hardware.cpu.name, hardware.cpu.features)
    origin = Origin(BUILT_IN, node, datetime.now(UTC), cpu=cpu, device=fields.pop("device", None))
    facts, revision = fields.pop("environment", {}), fields.pop("revision", None)
    origin = replace(origin, environment=facts, revision=revision)
    writer = _writer(transaction)
    for name in cases:
        case = catalog.parse(name)
        threads = cores if case.settings.threads == "all" else case.settings.threads
        work = catalog.cost(case, threads).work
        seconds = max(work.values()) / (1e10 * speed * threads)
        known = {"value": seconds, "suite": case.suite}
        if not bare:
            rates = {unit: work[unit] / seconds for unit in units or work}
            known |= {"threads": threads, "params": case.params, "rates": rates}
        status = Status(fields.get("status", "ok"))
        writer.add([Entry(name, origin, **known | fields | {"status": status})])
    refresh_latest(transaction, writer.series)


def add_project(transaction, node, revision, seconds, project="zip", **origin_fields):
    """Give a node a project's results at a revision: each case's seconds, or None if it failed."""
    hardware = origin_fields.pop("hardware", None)
    cpu = hardware and KnownCpu(hardware.cpu.key, hardware.cpu.arch, hardware.cpu.name, ())
    origin = Origin(project, node, datetime.now(UTC), revision, cpu=cpu, **origin_fields)
    (writer := _writer(transaction)).add(
        [
            Entry(case, origin, value, suite=project, status=Status.OK if value else Status.FAILED)
            for case, value in seconds.items()
        ]
    )
    refresh_latest(transaction, writer.series)
