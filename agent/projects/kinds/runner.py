"""What every kind of suite can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

from benchfleet.agent.measure.placement import place
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.projects.config import Suite
from benchfleet.agent.projects.messages import Listed
from benchfleet.agent.projects.tree import Tree
from benchfleet.kernels.case import Settings

S = TypeVar("S", bound=Suite)


class Runner(ABC, Generic[S]):
    """One suite of one revision. Its methods raise `Refused`."""

    turns = 1  # How often two sides can alternate within one pair of processes.
    together = False  # One process measures all its cases.

    def __init__(self, tree: Tree, suite: S) -> None:
        self.tree, self.suite = tree, suite
        self.timeout = suite.timeout or tree.recipe.case_timeout
        pinned = suite.threads != "all"
        self.cpus = place(tree.machine, Settings(suite.threads)).cpus if pinned else tree.node.cpus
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

    def unlisted(self, part: str, error: Refused) -> Listed:
        name = "/".join(filter(None, (self.suite.name, part)))
        return Listed(
            name, self.suite.name, status=error.status, reason=str(error), output=self.close()
        )

    def named(self, found: Sequence[tuple[str, str, str]]) -> list[Listed]:
        """From (file, name, address). The file is part of a name only where two share one."""
        counts, suite = Counter(name for _, name, _ in found), self.suite.name
        return [
            Listed(
                f"{suite}/{file}/{name}" if counts[name] > 1 else f"{suite}/{name}", suite, where
            )
            for file, name, where in found
        ]
