"""`kind = "pytest"`: tests that use pytest-benchmark's or pytest-codspeed's fixture or mark."""

import re
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PytestSuite
from benchfleet.agent.projects.kinds.interpreted import Interpreted
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.python_module import Definition

_FIXTURES = frozenset(("benchmark", "benchmark_weave", "codspeed_benchmark"))  # Two are marks too.
_NOT_COLLECTED = "pytest does not collect it: check its name, its class's and its file's"
_IGNORED = "pytest ignores its file: see collect_ignore, norecursedirs and --ignore"


class PytestTests(Interpreted[PytestSuite]):
    has_counters = True

    def program(self) -> list[str]:
        files = sorted({case.address.partition("::")[0] for case in self._pass})
        targets = files or [self.suite.path]
        return ["pytest_tests", self.tree.recipe.checkout, *self.suite.args, "--", *targets]

    def cases(self) -> list[SuiteCase]:
        reply, found = self.worker.ask("list", self.timeout), []
        for name, address, label, places in reply["cases"]:
            code = self.sources.code(places)
            found.append(Found("", name, address, code.sources, body=code.body(label)))
        broken = [
            self.unlisted(part["file"], Refused(Status.FAILED, part["reason"]), part["output"])
            for part in reply["uncollected"]
            if part["status"] == Status.FAILED
        ]
        skipped = [self.skipped(name, reason) for name, reason in reply["not_timed"]]
        skipped += self._passed_over(reply)
        if not (found or broken):
            hints = "".join(f"; {case.name}: {case.reason}" for case in skipped[:1])
            raise Refused(Status.FAILED, f'no test in "{self.suite.path}" takes `benchmark`{hints}')
        return [*self.named(found), *broken, *skipped]

    def _passed_over(self, reply: dict[str, Any]) -> list[SuiteCase]:
        """Return the benchmarks in the source tree that pytest did not collect."""
        test_files = {file for file, _, _ in reply["collected"]}
        failed, skips = set[str](), dict[str, str]()
        for file in self.census.files:
            for part in reply["uncollected"]:
                if PurePosixPath(file).is_relative_to(part["file"]):
                    skips[file] = part["reason"]
                    failed |= {file} if part["status"] == Status.FAILED else set()

        def why_not(file: str, function: Definition) -> str | None:
            is_test = function.name.startswith("test")
            takes_fixture = not self._fixtures.isdisjoint(function.arguments)
            is_marked = is_test and not _FIXTURES.isdisjoint(function.decorations)
            is_helper = not is_test and (function.used or file not in test_files)
            if is_helper or not (takes_fixture or is_marked):
                return None
            ignored = any(map(PurePosixPath(file).is_relative_to, reply["ignored"]))
            return skips.get(file) or (_IGNORED if ignored else _NOT_COLLECTED)

        files = [file for file in self._mentioning(self._fixtures) if file not in failed]
        found, named_files = [], set(failed)
        for missed in self.census.missed(files, reply["collected"], why_not):
            name = "::".join((missed.file, *missed.names)) + (" (replaced)" * missed.replaced)
            found.append(self.skipped(name, missed.reason))
            named_files.add(missed.file)
        if skips.keys() - named_files:  # Their source need not show what they inherit or import.
            for file in self._mentioning({"getfixturevalue", *self._lenders(files, why_not)}):
                if file in skips and file not in named_files:
                    found.append(self.skipped(file, skips[file]))
        return found

    def _lenders(self, files: list[str], why_not: Any) -> set[str]:
        """Return the names of the modules and classes from which a file can take benchmarks."""
        written = self.census.missed(files, (), why_not)
        return {
            name for test in written for name in (PurePosixPath(test.file).stem, *test.names[:-1])
        }

    @cached_property
    def _fixtures(self) -> set[str]:
        """The benchmark fixtures, and those of the suite that are made from them."""
        folders = PurePosixPath(self.suite.path).parents
        above = [f"{folder}/conftest.py" for folder in folders]
        above = [file for file in above if (self.tree.folder / file).is_file()]
        names, added = set[str](), set(_FIXTURES)
        while added:
            names |= added
            added = {
                function.name
                for file in (*above, *self._mentioning(added))
                for function in self.sources.module(file).definitions()
                if "fixture" in function.decorations and not names.isdisjoint(function.arguments)
            } - names
        return names

    def _mentioning(self, names: set[str]) -> list[str]:
        return self.census.mentioning(rf"\b({'|'.join(map(re.escape, names))})\b")
