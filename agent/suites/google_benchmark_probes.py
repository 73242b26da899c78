"""Counts and profiles a Google Benchmark's timed loop, with the program left as it is."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, HARDWARE, INSTRUCTIONS, MEMORY, Metric
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, massif, perf, timed_spans
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.suites.google_benchmark_program import ONE_CALL, Benchmark
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes

# The library calls these two around every timed loop, so the second dump holds just that loop.
_START, _FINISH = (f"benchmark::State::{name}KeepRunning*" for name in ("Start", "Finish"))
_AROUND_THE_LOOP = (f"--dump-after={_START}", f"--dump-before={_FINISH}")
_COUNTING_SECONDS = (0.03, 0.3)  # The second is tried if the loop's own start would weigh too much.
_ENOUGH_INSTRUCTIONS = 100_000
_MEMORY_MANAGERS_CALLS = 16  # The most in the loop that follows a timed one, if there is a manager.
# From version 1.9.3, a program starts itself again to turn off the randomising of addresses, which
# drops a probe. It does not if that is off already, or if the system forbids turning it off.
_FIXED_ADDRESSES = ["sh", "-c", 'setarch -R true 2>&- && exec setarch -R "$@"; exec "$@"', "sh"]


class Probes:
    def __init__(self, benchmark: Benchmark) -> None:
        if benchmark.namesakes > 1:
            raise Refused(Status.SKIPPED, "others of its name always run with it: rename it")
        self._benchmark, self._tree = benchmark, benchmark.runner.tree
        self._spans = benchmark.runner.scratch / "timed-spans"

    def measure(self, metric: Metric) -> float:
        if metric.source == HARDWARE:
            return self._hardware_count(metric)
        if metric == ALLOCATIONS:
            return self.profile(metric, 0).total
        dump, calls = self._callgrind_dump()
        return callgrind.total(dump) / calls

    def profile(self, metric: Metric, seconds: float) -> Profile:
        benchmark, tree = self._benchmark, self._tree
        if metric == MEMORY:
            return massif.record(
                tree.node, self._run, benchmark.command(ONE_CALL), self._benchmark.runner.scratch
            )
        if metric.short_name not in (ALLOCATIONS.name, INSTRUCTIONS.name) and perf.usable(
            tree.node
        ):
            with suppress(Refused):  # Its timer cannot be followed, which callgrind does not need.
                return self._sample_stacks(seconds)
        dump, calls = self._callgrind_dump(*callgrind.WITH_STACKS)
        read = callgrind.allocations if metric == ALLOCATIONS else callgrind.instructions
        return read([dump], tree.folder).per_call(calls)

    def _run(self, command: Sequence[str]) -> object:
        return self._benchmark.run([*_FIXED_ADDRESSES, *command])

    def added_memory(self, call_seconds: float) -> float:
        """Return the peak with set-up and one call, less the idle program's, plus any leak."""
        benchmark = self._benchmark
        peak = benchmark.ask("usage", command := benchmark.command(ONE_CALL))["peak_bytes"]
        takes_count = "library_version" in benchmark.report().get("context", {})  # From 1.8.4.
        idle = benchmark.ask("usage", [*command, "--benchmark_list_tests=true"])["peak_bytes"]
        one_call = float(max(0, peak - idle))

        def peak_after(calls: int) -> Peak:
            if calls == 1:
                return Peak(1, peak)
            count = [f"--benchmark_min_time={calls}x"] if takes_count else []
            usage = benchmark.ask("usage", [*benchmark.command(calls * call_seconds), *count])
            return Peak(benchmark.last_calls() or 1, usage["peak_bytes"])

        fixed = benchmark.fixed_iterations  # Then the first run has made all its calls.
        return one_call + (0 if fixed else kept_bytes(peak_after, call_seconds, one_call))

    def _hardware_count(self, metric: Metric) -> float:
        benchmark, noting = self._benchmark, timed_spans.prefix(self._tree.node, self._spans)
        command = [*_FIXED_ADDRESSES, *noting, *benchmark.command(_COUNTING_SECONDS[0], 2)]
        benchmark.ask("count", command, event=event_of(metric))
        calls = benchmark.iterations()
        cpu_seconds = (benchmark.result("cpu_time").samples[-1]) * calls
        spans = timed_spans.of_last_run(timed_spans.read(self._spans), cpu_seconds)
        return sum(span.counted for span in spans) / calls

    def _callgrind_dump(self, *options: str) -> tuple[str, int]:
        """Return the dump of the last timed loop, and the number of calls in it."""
        benchmark, folder = self._benchmark, self._benchmark.runner.scratch / "callgrind"
        if "/threads:" in benchmark.name and benchmark.by_real_time:
            raise Refused(Status.SKIPPED, "callgrind cannot tell the loops of its threads apart")
        for seconds in _COUNTING_SECONDS:
            under = callgrind.prefix(self._tree.node, folder, *_AROUND_THE_LOOP, *options)
            self._run([*under, *benchmark.command(seconds, 2)])  # The first one warms up.
            calls = benchmark.iterations()
            if not (dumps := sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))):
                raise Refused(Status.SKIPPED, "callgrind cannot find its loop: do not strip it")
            if callgrind.total(dump := self._timed_loop(dumps)) >= _ENOUGH_INSTRUCTIONS:
                break
        if "benchmark::State::PauseTiming" in dump:
            raise Refused(Status.SKIPPED, "it pauses its timer, which callgrind cannot follow")
        return dump, calls

    def _timed_loop(self, dumps: Sequence[Path]) -> str:
        """Return the dump of the last timed loop, among those before and after each loop.

        A MemoryManager adds a short loop after each timed one. A ProfilerManager adds another
        after that, which is as long as the timed one and can stand for it.
        """
        row, last_two = self._benchmark.last_repetition(), map(callgrind.read, dumps[-3::2])
        if "allocs_per_iter" not in row:
            return callgrind.read(dumps[-1])
        # Of two loops with equally many calls, the manager's is the one that does more.
        choose = max if row["iterations"] > _MEMORY_MANAGERS_CALLS else min
        return choose(last_two, key=callgrind.total)

    def _sample_stacks(self, seconds: float) -> Profile:
        benchmark, tree = self._benchmark, self._tree
        # The library's trial runs, and its margin, take about as long again.
        command = [*timed_spans.prefix(tree.node, self._spans), *benchmark.command(seconds / 2)]
        scratch = benchmark.runner.scratch
        recording = perf.record(tree.node, self._run, command, scratch, seconds=seconds)
        spans = timed_spans.read(self._spans)
        spans = spans[1:] or spans  # The first is the warm-up, with any slow first call.
        timed = recording.within([(span.start, span.end) for span in spans])
        real = sum(span.end - span.start for span in spans)
        expected = real if benchmark.by_real_time else sum(span.cpu_seconds for span in spans)
        unsampled = 1 - len(timed.samples) / (expected * recording.rate)
        return timed.profile(tree.folder).with_unsampled(unsampled)
