"""Counts and profiles the calls of a Go benchmark."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchfleet.agent.metrics import (
    ALLOCATIONS,
    HARDWARE,
    MEMORY,
    Metric,
)
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, perf, pprof, stacks
from benchfleet.agent.profilers.stacks import Profile, Stack
from benchfleet.agent.suites.go_program import Program
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes
from benchfleet.agent.suites.served import Served
from benchfleet.agent.suites.served_pace import Timer

_COUNTED_SECONDS = 0.005  # Of calls. A process's own instructions vary by some tens of thousands.
_MOST_PROFILED = 100  # Calls. Recording an allocation takes far longer than making it.


def allocations(timer: Timer, call_seconds: float) -> float:
    """Count two runs that differ only in their number of calls, which leaves out set-up."""
    calls = _allocating_calls(call_seconds)
    _, fewer, more = (timer(count).allocations for count in (calls, calls, 2 * calls))
    return round(max(0, more - fewer) / calls, 2)  # The runtime makes a few of its own.


def _allocating_calls(call_seconds: float) -> int:
    calls = max(1, int(2 * _COUNTED_SECONDS / call_seconds))
    return max(calls, min(10, int(0.2 / call_seconds)))  # Not all calls may allocate.


class Probes:
    """Each probe takes whole processes, which run the one benchmark as `go test` would."""

    def __init__(
        self, runner: Served[Any], program: Program, name: str, call_seconds: float
    ) -> None:
        self._runner, self._program, self._call_seconds = runner, program, call_seconds
        self._command = partial(program.command_for, name)

    def added_memory(self) -> float:
        """Return the peak with set-up and one call, less the idle program's, plus any leak."""
        peak_bytes = self._runner.peak_bytes

        def peak_after(calls: int) -> Peak:  # With eager collection, garbage counts for little.
            return Peak(calls, peak_bytes(["env", "GOGC=10", *self._command(f"{calls}x")]))

        idle = [self._program.path, "-test.list=^$", *self._program.arguments]
        one_call = max(0, peak_bytes(self._command("1x")) - peak_bytes(idle))
        return one_call + kept_bytes(peak_after, self._call_seconds, one_call)

    def count_per_call(self, metric: Metric) -> float:
        """Count two runs that differ only in their number of calls."""
        calls, count = 2 + int(_COUNTED_SECONDS / self._call_seconds), self._counter(metric)
        fewer, more = (
            count(self._command(f"{total}x", "-test.cpu=1")) for total in (calls, 3 * calls)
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
            command = self._command(f"{max(seconds, self._runner.run_seconds())}s")
            run, scratch = self._runner.run, self._runner.scratch
            recording = perf.record(
                tree.node, run, command, scratch, frame_pointers=True, seconds=seconds
            )
            profile = recording.real_time_profile(tree.folder, recording.spans)
            return replace(profile, call_seconds=self._call_seconds)
        found = self._stacks_by_go("cpu", "1s", "samples")  # It takes 100 a second.
        return replace(Profile.of("pprof", stacks.SAMPLES, found), call_seconds=self._call_seconds)

    def _profile_allocations(self) -> Profile:
        """Subtract one run from a longer one, as the count does."""
        # Go sets a benchmark up once for a run of one call, and twice for any longer one.
        calls = max(2, min(_allocating_calls(self._call_seconds), _MOST_PROFILED))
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
        self._runner.printed(self._command(length, f"-test.{kind}profile={file}", *more))
        text = self._runner.printed(["go", "tool", "pprof", "-raw", "-symbolize=none", str(file)])
        return pprof.stacks(text, column)
