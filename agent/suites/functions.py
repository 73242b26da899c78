"""`kind = "python"`: bench_* functions in bench_*.py files."""

import re
from pathlib import PurePosixPath

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PythonSuite
from benchfleet.agent.projects.python_module import Definition
from benchfleet.agent.suites.interpreted import Interpreted
from benchfleet.agent.suites.runner import Found

_ALIKE = r"bench|time_"  # As other tools name their benchmarks.


class Functions(Interpreted[PythonSuite]):
    def program(self) -> list[str]:
        return ["functions", self.tree.recipe.checkout]

    def cases(self) -> list[SuiteCase]:
        if not (files := list(filter(self._is_loaded, self.census.files))):
            raise Refused(Status.FAILED, f'there is no bench_*.py in "{self.suite.path}"')
        found, broken, listed = [], {}, []
        for file in files:
            try:
                functions = self.worker.ask("list", self.timeout, file=file)["functions"]
            except Refused as error:
                broken[file] = self.unlisted(f"{self._stem(file)}.py", error)
                continue
            for name, labels, places in functions:
                code = self.sources.code(places)
                listed += places
                for label in labels:
                    address, body = f"{file}::{name}{label}", code.body(label)
                    stem = self._stem(file)
                    found.append(Found(stem, name + label, address, code.sources, body=body))
        passed_over, files = [], self.census.matching(rf"def ({_ALIKE})")
        for missed in self.census.missed(files, listed, self._why_not):
            if missed.file in broken:
                continue
            parts = filter(None, (f"{self._stem(missed.file)}.py", ".".join(missed.names)))
            passed_over.append(self.skipped("::".join(parts), missed.reason))
        return [*self.named(found), *broken.values(), *passed_over]

    def _is_loaded(self, file: str) -> bool:
        return file == self.suite.path or PurePosixPath(file).name.startswith("bench_")

    def _stem(self, file: str) -> str:
        """Return a file's path within the suite, without its suffix."""
        path = PurePosixPath(file)
        if file == self.suite.path:
            return path.stem
        return str(path.relative_to(self.suite.path).with_suffix(""))

    def _why_not(self, file: str, function: Definition) -> str | None:
        alike = "bench" in file.lower() and not function.used and re.match(_ALIKE, function.name)
        if function.owner:
            return "methods are not timed: make it a function" if alike else None
        if not function.name.startswith("bench_"):
            return (
                "only functions named bench_* are timed"
                if alike and not function.arguments
                else None
            )
        if self._is_loaded(file):
            return "its name holds no function once the file is loaded"
        return "only files named bench_*.py are loaded"
