"""Counts and profiles the calls of a Go benchmark."""

from collections.abc import Callable
from dataclasses import replace

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    HARDWARE,
    MEMORY,
    Metric,
)
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, perf, pprof, stacks
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.suites.go_build import ALL_ALLOCATIONS
from benchfleet.agent.suites.go_program import Benchmark
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes

_COUNTED_SECONDS = 0.005  # Of calls. A process's own instructions vary by some tens of thousands.
_OF_HEAP = {True: ("alloc_space", stacks.BYTES), False: ("alloc_objects", stacks.ALLOCATIONS)}


class Probes:
    def __init__(self, benchmark: Benchmark, call_seconds: float) -> None:
        self._benchmark, self._runner = benchmark, benchmark.runner
        self._call_seconds = call_seconds

    def allocations(self) -> float:
        """Count two runs that differ only in their number of calls, which leaves out set-up."""
        calls = max(1, int(2 * _COUNTED_SECONDS / self._call_seconds))
        calls = max(calls, min(10, int(0.2 / self._call_seconds)))  # Not all calls may allocate.
        runs = [self._benchmark.results(f"{count}x", 2)[-1].figures for count in (calls, 2 * calls)]
        if not all(ALL_ALLOCATIONS in figures for figures in runs):
            raise Refused(Status.SKIPPED, "this build of Go reports allocs/op only rounded down")
        fewer, more = (figures[ALL_ALLOCATIONS] for figures in runs)
        return round(max(0, more - fewer) / calls, 2)  # The runtime makes a few of its own.

    def added_memory(self) -> float:
        """Return the peak with set-up and one call, less the idle program's, plus any leak."""
        benchmark, peak_bytes = self._benchmark, self._runner.peak_bytes

        def peak_after(calls: int) -> Peak:  # With eager collection, garbage counts for little.
            return Peak(calls, peak_bytes(["env", "GOGC=10", *benchmark.command(f"{calls}x")]))

        idle = [benchmark.program, "-test.list=^$", *benchmark.arguments]
        one_call = max(0, peak_bytes(benchmark.command("1x")) - peak_bytes(idle))
        return one_call + kept_bytes(peak_after, self._call_seconds, one_call)

    def count_per_call(self, metric: Metric) -> float:
        """Count two runs that differ only in their number of calls."""
        calls, count = 2 + int(_COUNTED_SECONDS / self._call_seconds), self._counter(metric)
        fewer, more = (
            count(self._benchmark.command(f"{each}x", threads=1)) for each in (calls, 3 * calls)
        )
        return max(0, more - fewer) / (2 * calls)

    def _counter(self, metric: Metric) -> Callable[[list[str]], float]:
        def count(command: list[str]) -> float:
            command = ["env", "GOMAXPROCS=1", *command]
            if metric.source == HARDWARE:
                return float(self._runner.ask("count", command, event=event_of(metric))["count"])
            folder = self._runner.scratch / "callgrind"
            self._runner.run(
                [*command[:2], *callgrind.prefix(self._runner.tree.node, folder), *command[2:]]
            )
            return sum(callgrind.total(callgrind.read(dump)) for dump in folder.iterdir())

        return count

    def profile(self, metric: Metric, seconds: float) -> Profile:
        tree = self._runner.tree
        if metric in (MEMORY, ALLOCATIONS):
            column, weighs = _OF_HEAP[metric == MEMORY]
            return self._profile_by_go("mem", "1x", column, weighs, "-test.memprofilerate=1")
        if perf.usable(tree.node):
            command = self._benchmark.command(f"{max(seconds, self._benchmark.least_seconds)}s")
            recording = perf.record(
                tree.node, self._runner.run, command, self._runner.scratch, frame_pointers=True
            )
            return replace(recording.profile(tree.folder), call_seconds=self._call_seconds)
        found = self._profile_by_go(
            "cpu", "1s", "samples", stacks.SAMPLES
        )  # It takes 100 a second.
        return replace(found, call_seconds=self._call_seconds)

    def _profile_by_go(
        self, kind: str, length: str, column: str, weighs: str, *more: str
    ) -> Profile:
        file = self._runner.scratch / "pprof"
        self._benchmark.results(length, 1, f"-test.{kind}profile={file}", *more)
        text = self._runner.printed(["go", "tool", "pprof", "-raw", "-symbolize=none", str(file)])
        found = pprof.stacks(text, column)
        if kind == "mem":  # Else the program's start, and the profiler itself, would count.
            found = (
                (stack, weight)
                for stack, weight in found
                if any(frame.name.endswith(".runN") for frame in stack)
            )
        return Profile.of("pprof", weighs, found)
