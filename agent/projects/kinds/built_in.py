"""`kind = "built-in"`: benchfleet's own cases, from the kernels/ of the revision."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.bench import Bench, describe
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import BuiltInSuite
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import Listed
from benchfleet.kernels import catalog
from benchfleet.kernels.vector.target import Unsupported


class BuiltIn(Runner[BuiltInSuite]):
    turns = 10

    @cached_property
    def _bench(self) -> Bench:
        """A project without kernels of its own gets those that the node has installed."""
        node = self.tree.node
        if (self.tree.folder / "kernels/entry.py").exists():
            node = replace(node, source=str(self.tree.folder))
        try:
            return Bench(node, describe(node))
        except BenchfleetError as error:
            raise Refused(Status.FAILED, str(error)) from None

    def cases(self) -> list[Listed]:
        machine = self.tree.machine
        chosen = catalog.select(self.suite.cases, usable_cores(machine), gpus=len(machine.gpus))
        return [Listed(str(case), self.suite.name) for case in chosen]

    def begin_pass(self, cases: Sequence[Listed], seed: int) -> None:
        self.close()

    def prepare(self, case: Listed) -> None:
        try:
            self._bench.prepare(catalog.parse(case.name), self.timeout)
        except Unsupported as error:
            raise Refused(Status.SKIPPED, str(error)) from None

    def sample(self, case: Listed) -> list[float]:
        return list(self._bench.sample(self.timeout, count=2))

    def release(self) -> None:
        self._bench.release(self.timeout)

    def close(self) -> str:
        return self._bench.retire() if "_bench" in vars(self) else ""
