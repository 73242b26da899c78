"""Lists a Google Benchmark program, and finds the ways to run each of its benchmarks."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchfleet.agent.builds.tree import run
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites import google_benchmark_settings as settings
from benchfleet.agent.suites.compiled import COPY_PREFIX, MAX_OUTPUT_BYTES
from benchfleet.agent.suites.runner import Runner

_NUMBER = re.compile(r"[0-9a-fx]*[0-9][0-9a-f]*")
_COPIES = {"times": settings.TIMES, "iterations": settings.TIMES_AND_ITERATIONS}


class Way(NamedTuple):
    """A program, or a copy of it, and what a benchmark is called there."""

    path: str
    name: str
    place: int = 0  # Among the benchmarks of that name, which always run together.
    namesakes: int = 1


class Program:
    def __init__(self, runner: Runner[Any], path: str, arguments: Sequence[str]) -> None:
        self._runner, self._path, self._arguments = runner, path, arguments
        self._output = runner.scratch / "google-benchmark"
        self.is_filtered = "BENCHMARK_FILTER" in runner.tree.environment(runner.suite.env) or any(
            "benchmark_filter" in argument for argument in arguments
        )
        self.chosen = self._names(path)
        self.every = self._unfiltered(path) if self.is_filtered else self.chosen

    def ways(self) -> list[tuple[str, list[Way]]]:
        """Return each chosen benchmark's name, with its way, and any without its `Iterations`."""
        ways = [[way] for way in _ways(self._path, self.every)]
        for label, left_out in _COPIES.items():
            wanted = [settings.name_without(name, left_out) for name in self.every]
            if wanted == [alternatives[-1].name for alternatives in ways] or not (
                copy := self._copy(label, wanted)
            ):
                continue
            for each, way in zip(ways, _ways(copy, wanted), strict=True):
                if way.name != each[-1].name:
                    each[:] = [way] if left_out is settings.TIMES else [*each, way]
        chosen = set(self.chosen)
        return [pair for pair in zip(self.every, ways, strict=True) if pair[0] in chosen]

    def _copy(self, label: str, wanted: list[str]) -> str | None:
        """Return the path of a copy, if that lists the same benchmarks without their settings."""
        tree = self._runner.tree
        program = Path(os.path.normpath(tree.folder / self._path))
        # Beside the program, it finds the same libraries and files.
        folder = program.parent if program.is_relative_to(tree.folder) else tree.products
        copy = folder / f"{COPY_PREFIX}without-{label}-{program.name}"
        path = f"./{copy.relative_to(tree.folder)}"
        with suppress(Refused):
            made = settings.copy_without(program, _COPIES[label], copy)
            return path if made and self._unfiltered(path) == wanted else None
        return None

    def _unfiltered(self, path: str) -> list[str]:
        return self._names(path, "--benchmark_filter=.")

    def _names(self, path: str, *more: str) -> list[str]:
        """Return a program's benchmarks, without whatever else it prints as it starts."""
        # Versions after 1.9.5 list in the format that the arguments or the environment name.
        listing = ["--benchmark_list_tests=true", "--benchmark_format=console"]
        command = [path, *self._arguments, *more, *listing]
        self._run(command)
        lines, opened = self._printed_lines(), self._output.with_suffix(".out")
        opened.unlink(missing_ok=True)
        with suppress(Refused):  # Some programs take it for an error that nothing matches.
            self._run([*command, "--benchmark_filter=^$", f"--benchmark_out={opened}"])
        banner = Counter(_NUMBER.sub("", line) for line in self._printed_lines())
        names = []
        for line in lines:
            if banner[shape := _NUMBER.sub("", line)]:
                banner[shape] -= 1
            else:
                names.append(line)
        # If the library is there and our filter changed nothing, the program has set its own.
        return lines if opened.exists() and not (names or self.is_filtered) else names

    def _run(self, command: Sequence[str]) -> None:
        run(self._runner.worker, command, self._runner.cpus, self._runner.timeout, self._output)

    def _printed_lines(self) -> list[str]:
        with self._output.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            return [line for line in file.read(MAX_OUTPUT_BYTES).split("\n") if line]


def _ways(path: str, names: Sequence[str]) -> list[Way]:
    totals, seen, ways = Counter(names), Counter[str](), []
    for name in names:
        ways.append(Way(path, name, seen[name], totals[name]))
        seen[name] += 1
    return ways
