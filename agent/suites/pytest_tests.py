"""`kind = "pytest"`: tests that use pytest-benchmark's or pytest-codspeed's fixture or mark."""

from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PytestSuite
from benchfleet.agent.projects.python_census import Missed
from benchfleet.agent.projects.python_module import Definition
from benchfleet.agent.suites.interpreted import Interpreted
from benchfleet.agent.suites.runner import Found

_FIXTURES = frozenset(("benchmark", "benchmark_weave", "codspeed_benchmark"))  # Two are marks too.
_BY_REQUEST = r"getfixturevalue\(.benchmark"
_NOT_COLLECTED = "pytest does not collect it: check its name, its class's and its file's"
_IGNORED = "pytest ignores its file: see collect_ignore, norecursedirs and --ignore"


class PytestTests(Interpreted[PytestSuite]):
    has_counters = True

    def program(self) -> list[str]:
        files = sorted({case.address.partition("::")[0] for case in self._replicate})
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
        filtered = set(reply["filtered"])
        skipped = [
            replace(self.skipped(name, reason), filtered=name in filtered)
            for name, reason in reply["not_timed"]
        ]
        skipped += self._passed_over(reply)
        if not (found or broken):
            hints = "".join(f"; {case.name}: {case.reason}" for case in skipped[:1])
            raise Refused(Status.FAILED, f'no test in "{self.suite.path}" takes `benchmark`{hints}')
        return [*self.named(found), *broken, *skipped]

    def _passed_over(self, reply: dict[str, Any]) -> list[SuiteCase]:
        """Return the benchmarks in the source tree that pytest did not collect."""
        test_files = {file for file, _, _ in reply["collected"]}
        left_out, failed = self._left_out(reply)

        def why_not(file: str, function: Definition) -> str | None:
            is_test = function.name.startswith("test")
            takes_fixture = not self._fixtures.isdisjoint(function.arguments)
            is_marked = is_test and not _FIXTURES.isdisjoint(function.decorations)
            is_helper = not is_test and (function.used or file not in test_files)
            is_benchmark = (takes_fixture or is_marked) and not is_helper
            return left_out.get(file, _NOT_COLLECTED) if is_benchmark else None

        files = self.census.mentioning(self._fixtures)
        missed = self.census.missed(files, reply["collected"], why_not)
        if unnamed := left_out.keys() - {part.file for part in missed}:
            # Such a file may still import its benchmarks, or ask for the fixture as it runs.
            lenders = {
                PurePosixPath(file).stem for file, _ in self.census.benchmarks(files, why_not)
            }
            suspects = {*self.census.mentioning(lenders), *self.census.matching(_BY_REQUEST)}
            missed += (Missed(file, (), left_out[file]) for file in sorted(unnamed & suspects))
        return [
            self.skipped(
                "::".join((part.file, *part.names)) + " (replaced)" * part.replaced, part.reason
            )
            for part in missed
            if part.file not in failed
        ]

    def _left_out(self, reply: dict[str, Any]) -> tuple[dict[str, str], set[str]]:
        """Return why pytest left out each file that it did, and which of them failed."""
        reasons = dict.fromkeys(reply["ignored"], _IGNORED)
        reasons |= {part["file"]: part["reason"] for part in reply["uncollected"]}
        broken = {part["file"] for part in reply["uncollected"] if part["status"] == Status.FAILED}
        left_out, failed = {}, set()
        for file in self.census.files:
            around = (file, *map(str, PurePosixPath(file).parents))
            if path := next(filter(reasons.__contains__, around), None):
                left_out[file] = reasons[path]
                failed |= {file} if path in broken else set()
        return left_out, failed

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
                for file in (*above, *self.census.mentioning(added))
                for function in self.sources.module(file).definitions()
                if "fixture" in function.decorations and not names.isdisjoint(function.arguments)
            } - names
        return names
