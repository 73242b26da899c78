"""`kind = "built-in"`: benchfleet's own cases, from the kernels/ of the revision."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import MEAN, MEMORY, P99, Metric
from benchfleet.agent.projects.config import BuiltInSuite
from benchfleet.agent.suites import offers
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.prepared import Prepared, probe_for
from benchfleet.agent.suites.runner import Runner
from benchfleet.kernels import catalog
from benchfleet.kernels.vector.target import Unsupported


class BuiltIn(Runner[BuiltInSuite]):
    turns, by_least = 10, False  # A kernel is straight code, with nothing in it to stall.
    can_profile = False

    @cached_property
    def _kernels(self) -> KernelRunner:
        """The runner of the revision's own kernels, or else of those that the node has."""
        node = self.tree.node
        if (self.tree.folder / "kernels/entry.py").exists():
            node = replace(node, source=str(self.tree.folder))
        try:
            return KernelRunner(node, describe(node))
        except BenchfleetError as error:
            raise Refused(Status.FAILED, str(error)) from None

    def cases(self) -> list[SuiteCase]:
        machine = self.tree.machine
        chosen = catalog.select(self.suite.cases, usable_cores(machine), gpus=len(machine.gpus))
        return [SuiteCase(str(case), self.suite.name) for case in chosen]

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self.close()

    def end_replicate(self) -> None:
        self.close()

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        try:
            self._kernels.prepare(catalog.parse(case.name), self.timeout)
        except Unsupported as error:
            raise Refused(Status.SKIPPED, str(error)) from None
        self.observed = self._kernels.observe(catalog.parse(case.name))

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric.is_first:
            return list(self._kernels.sample(self.timeout, count=2))
        worker = self._kernels.workers[-1]
        worker.ask("use_probe", self.timeout, **probe_for(metric))
        return Prepared(worker, self.timeout, {"singly": False}).samples(metric)

    def offers(self) -> Offers:
        # A counter misses the threads that were started before it.
        single = all(catalog.parse(case.name).settings.threads == 1 for case in self.cases())
        counts = offers.of_processor(
            no_counters=None if single else "the suite has cases with several threads",
            no_valgrind="Valgrind cannot run the built-in kernels",
        )
        return {MEAN: None, P99: None, MEMORY: offers.NOT_LINUX, **counts}

    def release(self) -> None:
        self._kernels.release(self.timeout)

    def close(self) -> str:
        return self._kernels.retire() if "_kernels" in vars(self) else ""
