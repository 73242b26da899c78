"""`kind = "built-in"`: benchfleet's own cases, from the kernels/ of the revision."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.kernel_runner import KernelRunner, describe
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import Metric
from benchfleet.agent.projects.config import BuiltInSuite
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.kernels import catalog
from benchfleet.kernels.vector.target import Unsupported


class BuiltIn(Runner[BuiltInSuite]):
    turns = 10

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

    def begin_pass(self, cases: Sequence[SuiteCase], seed: int) -> None:
        self.close()

    def prepare(self, case: SuiteCase) -> None:
        try:
            self._kernels.prepare(catalog.parse(case.name), self.timeout)
        except Unsupported as error:
            raise Refused(Status.SKIPPED, str(error)) from None
        self.observed = self._kernels.observe(catalog.parse(case.name))

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        return list(self._kernels.sample(self.timeout, count=2))

    def release(self) -> None:
        self._kernels.release(self.timeout)

    def close(self) -> str:
        return self._kernels.retire() if "_kernels" in vars(self) else ""
