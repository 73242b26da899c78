"""`kind = "pytest"`: tests that use pytest-benchmark's or pytest-codspeed's fixture or mark."""

from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PytestSuite
from benchfleet.agent.projects.kinds.interpreted import Interpreted
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import SuiteCase

_NOT_COLLECTED = "pytest does not collect it: check its name, its class's and its file's"


class PytestTests(Interpreted[PytestSuite]):
    has_counters = True

    def program(self) -> list[str]:
        files = sorted({case.address.partition("::")[0] for case in self._pass})
        targets = files or [self.suite.path]
        return ["pytest_tests", self.tree.recipe.checkout, *self.suite.args, "--", *targets]

    def cases(self) -> list[SuiteCase]:
        reply = self.worker.ask("list", self.timeout)
        found = [
            Found("", name, address, self.sources.fingerprints(file, function))
            for name, address, file, function in reply["cases"]
        ]
        broken = [
            self.unlisted(part["file"], Refused(Status.FAILED, part["reason"]), part["output"])
            for part in reply["uncollected"]
            if part["status"] == Status.FAILED
        ]
        reason = "its mark has pytest-benchmark's settings, but it does not take the fixture"
        only_marked = [self.skipped(name, reason) for name in reply["only_marked"]]
        passed_over = self._passed_over(reply)
        if not (found or broken):
            hints = "".join(f"; {case.name}: {case.reason}" for case in passed_over[:1])
            raise Refused(Status.FAILED, f'no test in "{self.suite.path}" takes `benchmark`{hints}')
        return [*self.named(found), *broken, *only_marked, *passed_over]

    def _passed_over(self, reply: dict[str, Any]) -> list[SuiteCase]:
        """Return the tests in the source that take `benchmark`, and that pytest did not collect."""
        collected = set(map(tuple, reply["collected"]))
        uncollected = {part["file"]: part for part in reply["uncollected"]}
        found, test_files = [], {file for file, _, _ in collected}
        for file in reply["files"]:
            part, path = uncollected.get(file), self.tree.folder / file
            if part and part["status"] == Status.FAILED:
                continue
            if not (path.is_file() and b"benchmark" in path.read_bytes()):
                continue
            for function in self.sources.module(file).definitions():
                in_test_file = file in test_files and not function.used
                helper = not (function.name.startswith("test") or in_test_file)
                if "benchmark" not in function.arguments or helper:
                    continue
                name = "::".join(filter(None, (file, function.owner, function.name)))
                if (file, function.name, function.owner or "") not in collected:
                    found.append(self.skipped(name, part["reason"] if part else _NOT_COLLECTED))
                elif function.count > 1:
                    found.append(self.defined_twice(f"{name} (replaced)", function.count))
        return found
