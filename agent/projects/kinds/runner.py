"""What every kind of suite can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import place
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.projects.config import Suite
from benchfleet.agent.projects.messages import Listed, Observations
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
    """One suite of one revision. Its methods raise `Refused`."""

    turns = 1  # How often two sides can alternate within one pair of processes.
    together = False  # One process measures all its cases.

    def __init__(self, tree: Tree, suite: S) -> None:
        self.tree, self.suite = tree, suite
        self.timeout = suite.timeout or tree.recipe.case_timeout
        pinned = suite.threads != "all"
        self.cpus = place(tree.machine, Settings(suite.threads)).cpus if pinned else tree.node.cpus
        self.observations = Observations()  # Of the case that was sampled last.
        self._worker: Worker | None = None

    @abstractmethod
    def cases(self) -> list[Listed]: ...

    @abstractmethod
    def sample(self, case: Listed) -> list[float]:
        """One turn's samples."""

    def begin_pass(self, cases: Sequence[Listed], seed: int) -> None:
        """What is sampled from here on must come from a fresh process."""

    def prepare(self, case: Listed) -> None:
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

    def unlisted(self, part: str, error: Refused, output: str = "") -> Listed:
        """Return a part of the suite that could not be listed. Its worker is closed."""
        output = output or self.close()
        name, suite = self._full_name(part), self.suite.name
        return Listed(name, suite, status=error.status, reason=str(error), output=output)

    def skipped(self, part: str, reason: str) -> Listed:
        """Return a part of the suite that looks like a benchmark, and is not timed."""
        return Listed(self._full_name(part), self.suite.name, status=Status.SKIPPED, reason=reason)

    def named(self, found: Sequence[Found]) -> list[Listed]:
        """Give cases their full names. A file is part of one only where two files share a name."""
        files = Counter(name for _, name in {(case.file, case.name) for case in found})
        return [
            Listed(
                self._full_name(f"{case.file}/{case.name}" if files[case.name] > 1 else case.name),
                self.suite.name,
                case.address,
                sources=case.sources,
            )
            for case in found
        ]

    def _full_name(self, part: str) -> str:
        return f"{self.suite.name}/{part}" if part else self.suite.name
