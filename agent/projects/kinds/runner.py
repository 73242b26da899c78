"""What every kind of suite can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.placement import place
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import TIME, Metric
from benchfleet.agent.projects.config import Suite
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.tree import Tree
from benchfleet.kernels.case import Settings

S = TypeVar("S", bound=Suite)


class Found(NamedTuple):
    """A case as its runner finds it, before it has its full name."""

    file: str
    name: str
    address: str
    sources: Mapping[str, str]


class Runner(ABC, Generic[S]):
    """Lists and samples one suite of one revision. Its methods raise `Refused`."""

    turns = 1  # How often two sides can alternate within one pair of processes.
    metrics: tuple[Metric, ...] = (TIME,)  # Those that it can measure.
    together = False  # One process measures all its cases.

    def __init__(self, tree: Tree, suite: S) -> None:
        self.tree, self.suite = tree, suite
        self.timeout = suite.timeout or tree.recipe.case_timeout
        pinned = suite.threads != "all"
        self.cpus = place(tree.machine, Settings(suite.threads)).cpus if pinned else tree.node.cpus
        self.observed = Measurement()  # All but the samples, of the case that was sampled last.
        self._worker: Worker | None = None

    @abstractmethod
    def cases(self) -> list[SuiteCase]: ...

    @abstractmethod
    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        """Return one turn's samples of a metric."""

    def begin_pass(self, cases: Sequence[SuiteCase], seed: int) -> None:
        """Make sure that what is sampled from here on comes from a fresh process."""

    def prepare(self, case: SuiteCase) -> None:
        pass

    def release(self) -> None:
        pass

    def start(self) -> Worker:
        return self.tree.shell(self.suite.env)

    @property
    def worker(self) -> Worker:
        if not self._worker or self._worker.closed:
            self._worker = self.start()
        return self._worker

    def close(self) -> str:
        """End its processes, and return the end of their output. It can be used again."""
        worker, self._worker = self._worker, None
        if worker:
            worker.close()
        return worker.log if worker else ""

    def unlisted(self, part: str, error: Refused, output: str = "") -> SuiteCase:
        """Return a part of the suite that could not be listed. Its worker is closed."""
        output = output or self.close()
        name, suite = self._full_name(part), self.suite.name
        return SuiteCase(name, suite, status=error.status, reason=str(error), output=output)

    def skipped(self, part: str, reason: str) -> SuiteCase:
        """Return a part of the suite that looks like a benchmark, and is not timed."""
        name = self._full_name(part)
        return SuiteCase(name, self.suite.name, status=Status.SKIPPED, reason=reason)

    def named(self, found: Sequence[Found]) -> list[SuiteCase]:
        """Give cases their full names. A file is part of one only where two files share a name."""
        files = Counter(name for _, name in {(case.file, case.name) for case in found})
        cases, suite = [], self.suite.name
        for file, name, address, sources in found:
            full_name = self._full_name(f"{file}/{name}" if files[name] > 1 else name)
            cases.append(SuiteCase(full_name, suite, address, self.metrics, sources=sources))
        return cases

    def _full_name(self, part: str) -> str:
        return f"{self.suite.name}/{part}" if part else self.suite.name
