"""What the Python kinds share: a worker in the project's interpreter, sampled on request."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.measure.process import Worker
from benchfleet.agent.metrics import Metric
from benchfleet.agent.projects.config import PytestSuite, PythonSuite
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.python_source import SuiteSources

S = TypeVar("S", PythonSuite, PytestSuite)

# A turn lasts about a millisecond, so that both sides meet the same state of the machine.
_SAMPLING = {"count": 3, "seconds": 0.0003, "budget": 0.003}


class Interpreted(Runner[S]):
    turns = 10
    _seed = 0
    _used: Worker | None = None  # The last worker that has run a case.
    _pass: Sequence[SuiteCase] = ()

    @abstractmethod
    def program(self) -> list[str]: ...

    @cached_property
    def sources(self) -> SuiteSources:
        top = self.tree.folder / self.suite.path
        return SuiteSources(self.tree.folder, top.parent if top.is_file() else top)

    def defined_twice(self, part: str, count: int) -> SuiteCase:
        reason = f"{count} functions have this name, and only the last can run: rename the others"
        return self.skipped(part, reason)

    def start(self) -> Worker:
        tree = self.tree
        named: str | None = self.suite.python
        python = str(tree.folder / named) if named and "/" in named else named
        # Both sides of a pair hash alike; the next pair does not.
        variables = {"PYTHONHASHSEED": str(self._seed), **tree.environment(self.suite.env)}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process would compile anew.
        path: str = {**tree.recipe.env, **self.suite.env}.get("PYTHONPATH", "")
        folders: list[str] = list(filter(None, path.split(os.pathsep)))
        # An interpreter that the build made has the project as the build installed it.
        folders += [] if str(python).startswith(str(tree.folder)) else ["src", "."]
        own: list[str] = [str(tree.folder / folder) for folder in folders]
        inherited = tree.node.variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*own, inherited]))
        python = python or tree.node.project_python
        return Worker(python, self.program(), variables, self.cpus, tree.folder)

    def begin_pass(self, cases: Sequence[SuiteCase], seed: int) -> None:
        self.close()
        self._pass, self._seed = cases, seed

    def prepare(self, case: SuiteCase) -> None:
        used = self._worker is not None and self._worker is self._used
        reply = self.worker.ask("prepare", self.timeout, case=case.address)
        self._used = self._worker
        if reply["only_once"] and used:  # An earlier case may have filled a cache that it uses.
            self.close()
            self.prepare(case)
        else:
            times = {name: reply[name] for name in ("first_call", "until_first_call")}
            self.observed = Measurement(reason=reply["warning"], **times)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        return list(self.worker.ask("sample", self.timeout, **_SAMPLING)["samples"])

    def release(self) -> None:
        if self.worker.ask("release", self.timeout)["left_behind"]:
            self.close()  # Its threads or processes would slow the next case.
