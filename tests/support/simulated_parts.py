"""Made-up nodes that answer a check's rounds."""

import random
import time
from dataclasses import dataclass, field

from benchfleet.agent import tasks
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.parts import disk, network, rounds
from benchfleet.agent.parts.messages import Kind, PartReading, PartsFound
from benchfleet.orchestrator.model.checks import TESTS
from benchfleet.orchestrator.model.orders import NewCheck
from benchfleet.orchestrator.store import leases
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    lab_of,
    steps,
)

_USUAL = {"clock": 3e9, "multiply-add": 0.5, "l1": 64, "l2": 32, "latency": 1e-7, "size": 2**34}
_USUAL |= {"answers": 0, "patterns": 0, "count": 4, "sustained": 1}
_OF_A_CORE = ("clock", "multiply-add", "l1", "l2", "answers")


@dataclass
class CheckedNode(SimulatedNode):
    name: str = ""
    fleet: dict = field(default_factory=dict, repr=False)
    costs: dict = field(default_factory=dict)  # By the start of a case's name: times the usual.
    passing: int | None = None  # They last for only so many more rounds.
    wrong: tuple = ()  # Cases.
    failing: tuple = ()
    doubt: str | None = None
    scatter: float = 0.005

    def answer(self, task, *arguments):
        if task is tasks.introduce:
            return super().answer(task)
        function, asked = arguments
        self.asked.append(asked)
        readings = self._link(asked.partner) if function is rounds.test_link else self._parts(asked)
        found = PartsFound(list(readings), address=(self.name, 6419))
        if self.passing is not None:
            self.passing -= 1
            self.costs = self.costs if self.passing else {}
        return RoundReport(found, self.machine, self.noise, 0.1, time.time())

    def _parts(self, asked):
        tests = {
            Kind.CORE: [
                (f"core {core.cpus[0]}", test) for core in self.machine.cores for test in _OF_A_CORE
            ],
            Kind.CORES: [("cores", "count"), ("cores", "latency")],
            Kind.MEMORY: [
                ("memory 0", test) for test in ("bandwidth", "latency", "patterns", "size")
            ],
            Kind.DISK: [("disk", test) for test in disk.TESTS],
            Kind.COOLING: [("cooling", "sustained")],
        }
        tests[Kind.MEMORY].append(("memory", "count"))
        for part, test in (pair for kind in asked.kinds for pair in tests[kind]):
            yield self._reading(part, test, self._cost(PartReading(part, test).case))

    def _link(self, partner):
        """A cost under "link/NAME" is that link's, and one under "network" is this end's."""
        ends = (self, partner), (self.fleet[partner], self.name)
        cost = max(
            node._cost(case) for node, other in ends for case in (f"link/{other}", "network")
        )
        return [self._reading(f"link to {partner}", test, cost) for test in network.TESTS]

    def _cost(self, case):
        return next(
            (cost for start, cost in self.costs.items() if f"{case}/".startswith(f"{start}/")), 1
        )

    def _reading(self, part, test, cost):
        if PartReading(part, test).case in self.wrong:
            return PartReading(part, test, status=Status.WRONG, reason="a bit has flipped")
        if PartReading(part, test).case in self.failing:
            return PartReading(part, test, status=Status.FAILED, reason="it is read-only")
        chance = random.Random(f"{self.name} {part} {test} {len(self.asked)}")
        scatter = 0 if test in ("count", "size") else self.scatter
        value = _USUAL.get(test, 1e9) * TESTS[Kind.of(part), test].metric.cost(cost)
        samples = [value * chance.lognormvariate(0, scatter) for _ in range(3)]
        return PartReading(part, test, samples, doubt=self.doubt)


class CheckedFleet:
    def __init__(self, database, names, **more):
        self.nodes = {}
        self.nodes |= {name: CheckedNode(name=name, fleet=self.nodes, **more) for name in names}
        self.database, self.lab = database, lab_of(database)
        self.cluster = SimulatedCluster(**self.nodes)
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "test", 3600)
        self.coordinator = coordinator_of(database, self.cluster)
        steps(self.coordinator, 2)

    def check(self, **options):
        return self.finish(self.lab.runs.submit(NewCheck(**options)).id)

    def finish(self, run):
        finish(self.database, self.coordinator, run)
        return self.lab.checks.of_run(run)
