"""Runs the benchmarks of one name in a Go test program, and reads what that prints."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.formats import go
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.compiled import SelfBuilt
from benchfleet.agent.suites.go_build import ALL_ALLOCATIONS, ALL_NANOSECONDS

TIME_UNIT = "ns/op"

# A run lasts the first of these that dwarfs any timed set-up. The last is Go's own default.
_LENGTHS, _DWARFS = (0.002, 0.02, 0.2, 1), 50
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")
_OF_MEMORY = ("B/op", "allocs/op")


class Benchmark:
    def __init__(
        self, runner: SelfBuilt[Any], arguments: Sequence[str], name: str, unit: str = TIME_UNIT
    ) -> None:
        """It is in the package of the runner's present folder. `unit` is its first figure's."""
        self.runner, self.arguments, self.name, self.unit = runner, arguments, name, unit
        self.program: str = runner.built["programs"][runner.folder]
        self.least_seconds = self._length(name)

    def command(self, length: str, runs: int = 1, *more: str, threads: int = 0) -> list[str]:
        pattern = "/".join(
            "^" + _SPECIAL.sub(r"\\\g<0>", part) + "$" for part in self.name.split("/")
        )
        options = {"run": "^$", "bench": pattern, "benchtime": length, "count": runs, "v": "true"}
        options |= {"benchmem": "true", "cpu": threads or len(self.runner.cpus)}
        ours = [*(f"-test.{key}={value}" for key, value in options.items()), *more]
        # The last of two flags counts, but Go reads none after a word that is not a flag.
        return [self.program, *ours, *self.arguments, *ours]

    def lines(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        ending = f"-{len(self.runner.cpus)}" if len(self.runner.cpus) > 1 else ""
        printed = self.runner.printed(self.command(length, runs, *more)).splitlines()
        lines = [line._replace(name=line.name.removesuffix(ending)) for line in go.lines(printed)]
        if failed := next((line for line in lines if line.status.broken), None):
            raise Refused(failed.status, f"{failed.name}: {failed.reason}")
        if not any(line.endswith("PASS") for line in printed):
            raise Refused(Status.FAILED, "its program exited before it had run all its benchmarks")
        if any(ALL_NANOSECONDS in line.figures for line in lines):  # Others are its own printing.
            return [line for line in lines if ALL_NANOSECONDS in line.figures or not line.figures]
        return lines

    def results(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        lines = [line for line in self.lines(length, runs, *more) if line.name == self.name]
        if any(line.status == Status.SKIPPED for line in lines):
            raise Refused(Status.SKIPPED, "it skips itself")
        if not lines:
            raise Refused(Status.FAILED, "it no longer runs by that name")
        if not all(math.isfinite(line.figures.get(self.unit, math.nan)) for line in lines):
            raise Refused(Status.FAILED, f"it does not report {self.unit} in every run")
        return lines

    def timed(self, seconds: float = 0, runs: int = 1) -> list[go.Line]:
        """Return at least so many runs, of which the last is past any slow first call."""
        length, is_long = (
            f"{max(seconds, self.least_seconds):.6f}s",
            self.least_seconds >= _LENGTHS[-2],
        )
        lines = self.results(length, runs if is_long else max(2, runs))
        return lines if lines[1:] or lines[0].calls > 1 else self.results(length, 2)

    def note_timed_set_ups(self, once: Sequence[go.Line]) -> None:
        """Mark the cases that time their set-up too, which a short run would give too much weight.

        The mark outlasts the revision, since both sides of a gate must run for equally long.
        """
        seconds = [call_time(line) for line in once if TIME_UNIT in line.figures]
        if not seconds or min(seconds) >= _LENGTHS[-1]:
            return
        runs = 3 if sum(seconds) < 0.1 else 1
        one, two = dict[str, float](), dict[str, float]()
        # A slow first call is no set-up, so a single call is always run again.
        for least, calls, count in ((one, 1, max(2, runs)), (two, 2, runs)):
            for line in (line for line in self.lines(f"{calls}x", count) if line.figures):
                least[line.name] = min(least.get(line.name, 1e9), call_time(line) * calls)
        for name in one.keys() & two.keys():
            if (set_up := 2 * one[name] - two[name]) > one[name] / 4:
                length = next((each for each in _LENGTHS if each > _DWARFS * set_up), _LENGTHS[-1])
                self._mark(name).write_text(str(max(length, self._length(name))))

    def _length(self, name: str) -> float:
        mark = self._mark(name)
        return float((mark.exists() and mark.read_text()) or _LENGTHS[0])

    def _mark(self, name: str) -> Path:
        return (
            self.runner.tree.lasting
            / f"go-set-up-{digest(json.dumps([self.runner.folder, name]).encode())}"
        )


def call_time(line: go.Line) -> float:
    """Return the time of one call, even if the benchmark hides it."""
    hidden = line.figures.get(ALL_NANOSECONDS, 0) / max(1, line.calls)
    return (line.figures.get(TIME_UNIT) or hidden or _LENGTHS[0] * 1e9) * 1e-9


def first_unit(line: go.Line) -> str | None:
    """Return the unit of a benchmark's time; or, if it hides that, of its first other figure."""
    ours = (ALL_ALLOCATIONS, ALL_NANOSECONDS, *_OF_MEMORY)
    return (
        TIME_UNIT
        if TIME_UNIT in line.figures
        else next((unit for unit in line.figures if unit not in ours), None)
    )
