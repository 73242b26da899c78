"""`kind = "python"`: bench_* functions in bench_*.py files."""

import re
from pathlib import Path

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import PythonSuite
from benchfleet.agent.projects.kinds.interpreted import Interpreted
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import SuiteCase

_ALIKE = re.compile(r"bench|time_")  # As other tools name their benchmarks.


class Functions(Interpreted[PythonSuite]):
    def program(self) -> list[str]:
        return ["functions", self.tree.recipe.checkout]

    def cases(self) -> list[SuiteCase]:
        top = self.tree.folder / self.suite.path
        every = [top] if top.is_file() else sorted(top.rglob("*.py"))
        every = [file for file in every if "site-packages" not in file.relative_to(top).parts]
        every = [file for file in every if file.is_file()]
        files = [file for file in every if file == top or file.name.startswith("bench_")]
        if not files:
            raise Refused(Status.FAILED, f'there is no bench_*.py in "{self.suite.path}"')

        def stem(file: Path) -> str:
            return file.stem if file == top else str(file.relative_to(top).with_suffix(""))

        found, unlisted, broken = [], [], set()
        for file in files:
            path = str(file.relative_to(self.tree.folder))
            try:
                names = self.worker.ask("list", self.timeout, file=path)["cases"]
            except Refused as error:
                unlisted.append(self.unlisted(f"{stem(file)}.py", error))
                broken.add(file)
                continue
            for name, settings in names:
                sources = self.sources.fingerprints(path, name)
                found.append(
                    Found(stem(file), name + settings, f"{path}::{name}{settings}", sources)
                )
        timed = {case.name.partition("/")[0] for case in found}
        for file in every:
            if file not in broken and b"def " in file.read_bytes():
                unlisted += self._passed_over(file, stem(file), timed)
        return [*self.named(found), *unlisted]

    def _passed_over(self, file: Path, stem: str, timed: set[str]) -> list[SuiteCase]:
        """Return the functions of a file that look like benchmarks, and are not timed."""
        found, among_benchmarks = [], "bench" in str(file.relative_to(self.tree.folder)).lower()
        for function in self.sources.module(file).definitions():
            name = ".".join(filter(None, (function.owner, function.name)))
            part = f"{stem}.py::{name}"
            alike = among_benchmarks and not function.used and _ALIKE.match(function.name)
            if function.owner:
                if alike:
                    found.append(self.skipped(part, "methods are not timed: make it a function"))
            elif alike and not name.startswith("bench_") and not function.arguments:
                found.append(self.skipped(part, "only functions named bench_* are timed"))
            elif name.startswith("bench_") and name not in timed:
                found.append(self.skipped(part, "only files named bench_*.py are loaded"))
            elif name.startswith("bench_") and function.count > 1:
                found.append(self.defined_twice(part, function.count))
        return found
