"""Made-up machines and a made-up cluster, on which the real coordinator and store run."""

import itertools
import random
import time
from dataclasses import dataclass, field

from benchfleet.agent import tasks
from benchfleet.agent.engine.messages import CaseTiming, Failure
from benchfleet.agent.machine.model import Core, CoreType, Cpu, Machine
from benchfleet.agent.measure.messages import Measurement, Noise, Reading, RoundReport, Status
from benchfleet.agent.metrics import TIME
from benchfleet.kernels import catalog
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet.cluster import Lost
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.store import runs

AVX2 = ("sse4.2", "avx", "avx2", "fma", "f16c")
AVX512 = (*AVX2, "avx512f", "avx512bw")
NEON = ("neon", "fp16", "dotprod")


def machine(name="Example 1", features=AVX2, cores=4, **environment):
    arch = "aarch64" if "neon" in features else "x86_64"
    cpu = Cpu(arch, name, (CoreType(name, cores),), features, cores)
    usable = tuple(Core((number,)) for number in range(cores))
    return Machine(cpu, {"kernels": "1", **environment}, usable, int(15.6 * 2**30), "linux")


@dataclass
class SimulatedNode:
    machine: Machine = field(default_factory=machine)
    labels: dict = field(default_factory=dict)
    seconds: float = 1e-6  # For every case.
    scatter: float = 0
    noise: Noise = field(default_factory=Noise)
    statuses: dict = field(default_factory=dict)  # By case.
    held: bool = False  # Its tasks do not end.
    most_in_a_round: int | None = None  # It has no time for more cases.
    asked: list = field(default_factory=list)

    def answer(self, task, *arguments):
        if task is tasks.introduce:
            return tasks.Introduction(self.machine, self.labels)
        _, experiment = arguments
        rule = experiment.rule
        requests = rule.cases[: self.most_in_a_round]
        self.asked.append(tuple(request.case.name for request in requests))
        rule.record(list(map(self._timing, requests)))
        return RoundReport(rule, self.machine, self.noise, 0.1, time.time())

    def _timing(self, request):
        if status := self.statuses.get(request.case.name):
            return CaseTiming(request, failure=Failure(0, status, "so it goes"))
        return CaseTiming(request, [[self._measurement(request.case.name)]])

    def _measurement(self, name):
        seconds = self.seconds * (1 + self.scatter * random.Random(len(self.asked)).gauss(0, 1))
        work = catalog.cost(catalog.parse(name), 1).work
        return Measurement(
            name, [Reading(TIME, [(seconds * 1.5, seconds)])], Status.OK, None, work, 1
        )


class SimulatedCluster:
    def __init__(self, **nodes):
        self.nodes, self.cancelled = {}, []
        self._members, self._running, self._numbers = {}, {}, itertools.count()
        for name, node in nodes.items():
            self.join(name, node)

    def join(self, name, node=None):
        self.nodes[name] = node or self.nodes[name]
        self._members[f"member {next(self._numbers)}"] = name

    def leave(self, name):
        self._members = {member: node for member, node in self._members.items() if node != name}

    def members(self):
        return dict(self._members)

    def start(self, member, task, *arguments):
        ticket = next(self._numbers)
        self._running[ticket] = member, task, arguments
        return ticket

    def collect(self, timeout):
        ended = {}
        for ticket, (member, task, arguments) in list(self._running.items()):
            node = self.nodes.get(self._members.get(member))
            if not (node and node.held and task is tasks.do_round):
                ended[ticket] = node.answer(task, *arguments) if node else Lost("it left")
                del self._running[ticket]
        return ended

    def cancel(self, ticket):
        self.cancelled.append(self._running.pop(ticket, None))


def coordinator_of(database, cluster, **options):
    return Coordinator(database, cluster, jobs.load, **options)


def lab_of(database):
    """Return the services on a database that is open already."""
    return Lab.on(database)


def submit(database, request, **options):
    with database.writing() as transaction:
        return runs.submit(transaction, request.submission(), **options)


def read(database, query, *arguments, **options):
    with database.reading() as transaction:
        return query(transaction, *arguments, **options)


def steps(coordinator, count):
    for _ in range(count):
        coordinator.membership.update(now=True)
        coordinator.step()


def finish(database, coordinator, run):
    for _ in range(1000):
        steps(coordinator, 1)
        if (record := read(database, runs.get, run)).state.ended:
            return record
    raise AssertionError("the run does not end")
