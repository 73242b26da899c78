"""What the kinds share whose benchmarks are compiled programs."""

import json
import os
import shlex
import threading
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from benchfleet.agent.builds.tree import Tree, run
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, Metric
from benchfleet.agent.projects import config
from benchfleet.agent.projects.inventory import Declared, Inventory, is_vendored
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.native_source import C_SUFFIXES
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.runner import Found, Runner, S

P = TypeVar("P", bound=config.GoogleBenchmarkSuite | config.Catch2Suite)

MAX_OUTPUT_BYTES = 32 << 20
COPY_PREFIX = ".benchfleet-"  # Begins the name of a copy that benchfleet puts beside a program.
_BUILD_VERSION = 4  # It rises when the way to build changes, so that no older build is used.


def programs_matching(tree: Path, pattern: str) -> dict[str, str]:
    """Return each program's path, by its name; or by its path, if it has namesakes."""
    matched = [Path(pattern)] if pattern.startswith("/") else tree.glob(pattern)
    files = sorted(file for file in matched if file.is_file() and os.access(file, os.X_OK))
    files = [file for file in files if not file.name.startswith(COPY_PREFIX)]
    if not files:
        raise Refused(Status.FAILED, f'the build left no program that matches "{pattern}"')
    names = Counter(file.name for file in files)
    paths = {file: os.path.relpath(file, tree) for file in files}
    return {
        path if names[file.name] > 1 else file.name: f"./{path}" for file, path in paths.items()
    }


def write_whole(file: Path, text: str) -> None:
    """Write a file that another lane may be reading, or writing too."""
    partial = file.with_name(f"{file.name}.{threading.get_ident()}")
    partial.write_text(text)
    partial.replace(file)


class Compiled(Runner[S]):
    """A suite whose tool's listing is checked against the benchmarks that the sources declare."""

    why_not_listed = "no program of the suite lists it"

    @abstractmethod
    def declared(self) -> Iterable[Declared]: ...

    @abstractmethod
    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        """Return the cases that the programs have, and the parts that are skipped or broken.

        It gives `inventory` the names of any benchmarks that the suite's own filter leaves out.
        """

    def is_left_to_others(self, declared: Declared) -> bool:
        """Return whether the suite's settings leave a benchmark out, or another suite has it."""
        return False

    def explain_absence(self, declared: Declared) -> str:
        return declared.why_not or self.why_not_listed

    def spelled(self, name: str) -> str:
        """Return a case's name without any part that is neither its code's nor a parameter."""
        return name

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.declared())

    def cases(self) -> list[SuiteCase]:
        found, others = self.listed()
        bodies = [self.inventory.body(case.file, self.spelled(case.name)) for case in found]
        found = [case._replace(body=body) for case, body in zip(found, bodies, strict=True)]
        timed = self.named(found)
        return [*timed, *others, *self._not_listed(timed, others)]

    def _not_listed(
        self, timed: Sequence[SuiteCase], others: Sequence[SuiteCase]
    ) -> Iterable[SuiteCase]:
        """Return what the sources declare, and no case accounts for."""
        explained, cases = {case.name for case in others}, dict[str, SuiteCase]()
        broken = tuple(f"{case.name}/" for case in others if case.status.broken)
        files = dict.fromkeys((case.name for case in timed), "")  # That each name is taken by.
        for declared in self.inventory.unlisted():
            reason = f"{self.explain_absence(declared)} ({declared.file}:{declared.line})"
            case = self.skipped(declared.name, reason)
            named = case.name in explained or case.name.startswith(broken)
            if named or is_vendored(declared.file) or self.is_left_to_others(declared):
                continue
            if files.setdefault(case.name, declared.file) != declared.file:
                case = self.skipped(f"{declared.file}/{declared.name}", reason)
            cases.setdefault(case.name, case)
        return cases.values()

    @cached_property
    def siblings(self) -> list[S]:
        """The project's other suites of this kind, even those that this run leaves out."""
        suites: Sequence[Any] = self.tree.recipe.suites
        with suppress(OSError, BadInput):  # A revision may be older than its project's file.
            suites = config.parse(
                config.decode((self.tree.folder / config.FILE).read_bytes())
            ).suite
        return [suite for suite in suites if suite.kind == self.suite.kind and suite != self.suite]

    def uses_valgrind(self, metric: Metric) -> bool:
        return metric == ALLOCATIONS or super().uses_valgrind(metric)


class Prebuilt(Compiled[P]):
    """A suite that the project's `build` makes. Its `command` is a glob, and then arguments."""

    built_from = (*C_SUFFIXES, ".s", ".S")

    def __init__(self, tree: Tree, suite: P, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self.glob, *self.arguments = shlex.split(suite.command)

    def programs(self) -> list[Path]:
        return self._programs_of(self.suite)

    def _programs_of(self, suite: P) -> list[Path]:
        with suppress(Refused):
            paths = programs_matching(self.tree.folder, shlex.split(suite.command)[0])
            return [self.tree.folder / path for path in paths.values()]
        return []

    def in_another_suite(self, text: str) -> bool:
        """Return whether a text is in a program that only other suites run."""
        return any(text.encode() in content for content in self._other_programs)

    @cached_property
    def _other_programs(self) -> list[bytes]:
        others = {path for suite in self.siblings for path in self._programs_of(suite)}
        return [path.read_bytes() for path in others.difference(self.programs())]


class SelfBuilt(Compiled[S]):
    """A suite that its language's own tool builds. Each program runs in its package's folder."""

    folder = "."  # Where the present program runs, from the tree.

    @abstractmethod
    def compile(self, step: Step) -> Any:
        """Build the programs in `products`, and return what `built` is to hold, as JSON can."""

    @cached_property
    def products(self) -> Path:
        settings = self.suite.model_dump_json(include={"path", "packages", "args", "env"})
        return (
            self.tree.products
            / f"{self.suite.kind}-{_BUILD_VERSION}-{digest(settings.encode())[:8]}"
        )

    @cached_property
    def built(self) -> Any:
        return json.loads(self.products.with_suffix(".json").read_text())

    def build(self) -> str:
        if (record := self.products.with_suffix(".json")).exists():
            return ""
        started = time.monotonic()
        self.products.mkdir(parents=True, exist_ok=True)
        with self.tree.building(self.suite.env) as step:
            record.write_text(json.dumps(self.compile(step)))
        what = f"{self.suite.name} of {self.tree.recipe.title}"
        return f"built {what} in {time.monotonic() - started:.1f} s\n"

    def placed(self, command: Sequence[str]) -> list[str]:
        return in_folder(self.folder, command)

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        return super().run(self.placed(command))

    def printed(self, command: Sequence[str]) -> str:
        """Run a command, and return what it printed. If it fails, the error ends with that."""
        output = self.scratch / "printed"
        try:
            run(self.worker, self.placed(command), self.cpus, self.timeout, output)
        except Refused as error:
            last = " ".join(_text(output).split())[-300:] if output.exists() else ""
            raise Refused(error.status, f"{error}: {last}" if last else str(error)) from None
        return _text(output)

    def ask(self, action: str, command: Sequence[str], **more: object) -> dict[str, Any]:
        """Run a command in one of the other ways of agent/workers/commands.py."""
        what = {"command": self.placed(command), "cpus": self.cpus, **more}
        return self.worker.ask(action, self.timeout, **what)

    def peak_bytes(self, command: Sequence[str]) -> float:
        return float(self.ask("usage", command)["peak_bytes"])


def in_folder(folder: str, command: Sequence[str]) -> list[str]:
    return ["sh", "-c", 'cd "./$0" && exec "$@"', folder, *command]


def _text(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_OUTPUT_BYTES)
