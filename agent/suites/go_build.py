"""Builds the test program of each Go package that has a benchmark."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.config import GoSuite
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites import go_linker
from benchfleet.agent.suites.compiled import in_folder
from benchfleet.agent.suites.go_source import is_seen_by_go

# The programs are built with these files added to the testing package, and with a copy of its
# benchmark.go that calls them. They then run their benchmarks on request.
_ADDED = ("go_server.go", "go_server_linux.go")
_CALLS_TO_THEM = {
    "\tif sub.run1() {\n\t\tsub.run()\n\t}\n": "\tbenchfleetRun(sub)\n\n\n",
    "\truntime.GC()\n": "\tbenchfleetBeforeRun()\n",
    "ResetTimer() {": "ResetTimer() { benchfleetWatchFromHere()",
    "StartTimer() {": "StartTimer() { benchfleetBeforeStart(b)",
    "RunParallel(body func(*PB)) {": "RunParallel(body func(*PB)) { benchfleet.parallel = true",
}

_FILTER = re.compile(r"--?(?:test\.)?(bench|skip)")
_OVERRULED = re.compile(r"--?(?:test\.)?(benchtime|count|cpu|run|timeout)")
_SHORT = re.compile(r"--?(?:test\.)?short(=.*)?")
_FOR_LISTING = re.compile(r"--?(tags|mod|modfile)")
_ERROR_LENGTH = 300


class Arguments(NamedTuple):
    """A suite's `args`, by what `go test` would do with each."""

    building: list[str]
    listing: list[str]  # Those of `building` that decide which packages there are.
    running: list[str]
    filters: list[str]

    @classmethod
    def of(cls, words: Sequence[str]) -> "Arguments":
        found, rest = cls([], [], [], []), list(words)
        while rest and (word := rest.pop(0)) not in ("-args", "--args"):
            name, has_value, value = word.partition("=")
            if any(known.fullmatch(name) for known in (_FILTER, _OVERRULED, _FOR_LISTING)):
                value = value if has_value or not rest else rest.pop(0)
            if chosen := _FILTER.fullmatch(name):
                found.filters.append(f"-test.{chosen[1]}={value}")
            elif short := _SHORT.fullmatch(word):
                found.running.append(f"-test.short{short[1] or ''}")
            elif _FOR_LISTING.fullmatch(name):
                found.building.append(f"{name}={value}")
                found.listing.append(f"{name}={value}")
            elif not _OVERRULED.fullmatch(name):
                found.building.append(word)
        found.running.extend(rest)
        return found


class _Go(NamedTuple):
    """The toolchain of one module."""

    command: list[str]
    options: list[str]  # For benchfleet's files in the testing package, and for its linker.


class Build:
    def __init__(self, tree: Tree, suite: GoSuite, products: Path, step: Step) -> None:
        self._tree, self._suite, self._products, self._step = tree, suite, products, step
        self._arguments = Arguments.of(suite.args)
        self.programs: dict[str, str] = {}  # By the package's folder.
        self.unbuilt: dict[str, str] = {}  # The packages of nested modules, each with its error.

    def run(self, leaving: Callable[[str], bool]) -> None:
        """Build the suite's packages, but for those of nested modules that are `leaving` it."""
        suite, nested = self._suite, self._nested_modules(leaving)
        if not nested or self._module_of(suite.path) is not None:
            go = self._go(suite.path)
            listing = [*go.command, "list", "-e", "-f={{.Dir}}", *self._arguments.listing]
            listed = self._step(in_folder(suite.path, [*listing, *suite.packages]), read=True)
            for path in filter(None, listed.split("\n")):
                if self._has_benchmarks(folder := os.path.relpath(path, self._tree.folder)):
                    self._step(self._compile(go, folder))
        for module, folders in nested.items():
            # `go.work` refuses a module that it does not name, and has listed those that it does.
            for folder in (folder for folder in folders if folder not in self.programs):
                self._try_nested(module, folder)

    def _try_nested(self, module: str, folder: str) -> None:
        """Build a package that nobody has named. It may be an example that no longer builds."""
        go = self._go(module, "GOWORK=off")
        if printed := self._step(_printing_if_it_fails(self._compile(go, folder)), read=True):
            del self.programs[folder]
            self.unbuilt[folder] = " ".join(printed.split())[:_ERROR_LENGTH]

    def _compile(self, go: _Go, folder: str) -> list[str]:
        program = self._products / f"{digest(os.fsencode(folder))[:8]}.test"
        self.programs[folder] = str(program)
        options = [
            "-c",
            "-vet=off",
            f"-o={program}",
            *go.options,
            *self._arguments.building,
        ]
        return in_folder(folder, [*go.command, "test", *options])

    def _has_benchmarks(self, folder: str) -> bool:
        files = (self._tree.folder / folder).glob("*_test.go")
        return any(b"func Benchmark" in file.read_bytes() for file in files)

    def _nested_modules(self, leaving: Callable[[str], bool]) -> dict[str, list[str]]:
        """Return the chosen packages at which `./...` stops, since they are in another module."""
        modules, top = dict[str, list[str]](), self._module_of(self._suite.path)
        tests = (file for file in self._tree.snapshot_files() if file.endswith("_test.go"))
        for folder in sorted({str(Path(file).parent) for file in filter(is_seen_by_go, tests)}):
            module, chosen = self._module_of(folder), chooses(self._suite, folder)
            if (
                module not in (None, top)
                and chosen
                and self._has_benchmarks(folder)
                and not leaving(folder)
            ):
                modules.setdefault(str(module), []).append(folder)
        return modules

    def _module_of(self, folder: str) -> str | None:
        folders = (Path(folder), *Path(folder).parents)
        return next(
            (str(up) for up in folders if (self._tree.folder / up / "go.mod").exists()), None
        )

    def _go(self, module: str, *variables: str) -> _Go:
        asked = ["env", *variables, "go", "env", "GOROOT", "GOMODCACHE"]
        printed = self._step(in_folder(module, _whatever_happens(asked)), read=True)
        root, cache, *_ = [*printed.split("\n"), ""]
        go, key = ["env", *variables, "go"], digest(os.fsencode(root))[:8]
        if cache and Path(root).is_relative_to(cache):
            # Go replaces no file in the cache, where it keeps the toolchains that it downloads.
            if not (link := self._tree.lasting / f"go-{key}").is_symlink():
                link.symlink_to(root)
            root, go = (
                str(link),
                [*go[:-1], f"GOROOT={link}", "GOTOOLCHAIN=local", f"{link}/bin/go"],
            )
        overlay = self._products / f"{key}.json"
        overlay.write_text(json.dumps({"Replace": self._replaced(root, key)}))

        def run_go(arguments: Sequence[str]) -> None:  # The project's flags are not for Go's tools.
            self._step(in_folder(module, ["env", "GOFLAGS=", "GOOS=", "GOARCH=", *go, *arguments]))

        aligning = go_linker.aligning_options(Path(root), self._tree.lasting, run_go)
        return _Go(go, [f"-overlay={overlay}", *aligning])

    def _replaced(self, root: str, key: str) -> dict[str, str]:
        original, copy = Path(root, "src/testing/benchmark.go"), self._products / f"{key}.go.txt"
        if not (root and original.is_file()):  # The build will say what is wrong with Go.
            return {}
        text = original.read_text()
        for old, new in _CALLS_TO_THEM.items():
            if old not in text:
                raise Refused(Status.FAILED, f"benchfleet does not know this Go's {original}")
            text = text.replace(old, new)
        copy.write_text(text)
        added = {original.with_name(name): Path(__file__).with_name(name) for name in _ADDED}
        return {str(file): str(ours) for file, ours in {original: copy, **added}.items()}


def chooses(suite: GoSuite, folder: str) -> bool:
    """Return whether a suite's patterns of folders take one in, were there no modules."""
    for pattern in (pattern for pattern in suite.packages if pattern.startswith(".")):
        top = Path(os.path.normpath(Path(suite.path, pattern.removesuffix("/..."))))
        if Path(folder) == top or (pattern.endswith("/...") and top in Path(folder).parents):
            return True
    return False


def _whatever_happens(command: Sequence[str]) -> list[str]:
    return ["sh", "-c", '"$@" || true', "sh", *command]


def _printing_if_it_fails(command: Sequence[str]) -> list[str]:
    return ["sh", "-c", 'output=$("$@" 2>&1) || echo "${output:-it failed}"', "sh", *command]
