"""Counts and profiles the calls of a Go benchmark."""

from collections.abc import Callable, Iterator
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
from benchfleet.agent.profilers.stacks import Profile, Stack
from benchfleet.agent.suites.go_build import ALL_ALLOCATIONS
from benchfleet.agent.suites.go_program import Benchmark
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes

_COUNTED_SECONDS = 0.005  # Of calls. A process's own instructions vary by some tens of thousands.
_MOST_PROFILED = 100  # Calls. Recording an allocation takes far longer than making it.


class Probes:
    def __init__(self, benchmark: Benchmark, call_seconds: float) -> None:
        self._benchmark, self._runner = benchmark, benchmark.runner
        self._call_seconds = call_seconds

    def allocations(self) -> float:
        """Count two runs that differ only in their number of calls, which leaves out set-up."""
        calls = self._allocating_calls()
        runs = [self._benchmark.results(f"{count}x", 2)[-1].figures for count in (calls, 2 * calls)]
        if not all(ALL_ALLOCATIONS in figures for figures in runs):
            raise Refused(Status.SKIPPED, "this build of Go reports allocs/op only rounded down")
        fewer, more = (figures[ALL_ALLOCATIONS] for figures in runs)
        return round(max(0, more - fewer) / calls, 2)  # The runtime makes a few of its own.

    def _allocating_calls(self) -> int:
        calls = max(1, int(2 * _COUNTED_SECONDS / self._call_seconds))
        return max(calls, min(10, int(0.2 / self._call_seconds)))  # Not all calls may allocate.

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
        if metric == MEMORY:
            return Profile.of("pprof", stacks.BYTES, self._heap(1, "alloc_space"))
        if metric == ALLOCATIONS:
            return self._profile_allocations()
        if perf.usable(tree.node):
            command = self._benchmark.command(f"{max(seconds, self._benchmark.least_seconds)}s")
            run, scratch = self._runner.run, self._runner.scratch
            recording = perf.record(
                tree.node, run, command, scratch, frame_pointers=True, seconds=seconds
            )
            return replace(recording.profile(tree.folder), call_seconds=self._call_seconds)
        found = self._stacks_by_go("cpu", "1s", "samples")  # It takes 100 a second.
        return replace(Profile.of("pprof", stacks.SAMPLES, found), call_seconds=self._call_seconds)

    def _profile_allocations(self) -> Profile:
        """Subtract one run from a longer one, as the count does."""
        calls = max(2, min(self._allocating_calls(), _MOST_PROFILED))  # Go sets up twice from 2 on.
        fewer, more = (self._heap(count, "alloc_objects") for count in (calls, 2 * calls))
        added = [*more, *((stack, -count) for stack, count in fewer)]
        return Profile.of("pprof", stacks.ALLOCATIONS, added).per_call(calls)

    def _heap(self, calls: int, column: str) -> list[tuple[Stack, float]]:
        found = self._stacks_by_go("mem", f"{calls}x", column, "-test.memprofilerate=1")
        return [(stack, weight) for stack, weight in found if pprof.is_of_benchmark(stack)]

    def _stacks_by_go(
        self, kind: str, length: str, column: str, *more: str
    ) -> Iterator[tuple[Stack, float]]:
        file = self._runner.scratch / "pprof"
        self._runner.printed(
            self._benchmark.command(length, 1, f"-test.{kind}profile={file}", *more)
        )
        text = self._runner.printed(["go", "tool", "pprof", "-raw", "-symbolize=none", str(file)])
        return pprof.stacks(text, column)
