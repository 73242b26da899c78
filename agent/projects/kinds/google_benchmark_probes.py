"""Counts and profiles a Google Benchmark's timed loop, with the program left as it is."""

from contextlib import suppress

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, HARDWARE, INSTRUCTIONS, MEMORY, Metric
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, massif, perf, timed_spans
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects.kinds.google_benchmark_program import ONE_CALL, Benchmark

# The library calls these two around every timed loop, so the second dump holds just that loop.
_START, _FINISH = (f"benchmark::State::{name}KeepRunning*" for name in ("Start", "Finish"))
_AROUND_THE_LOOP = (f"--dump-after={_START}", f"--dump-before={_FINISH}")
_COUNTING_SECONDS = (0.03, 0.3)  # The second is tried if the loop's own start would weigh too much.
_ENOUGH_INSTRUCTIONS = 100_000


class Probes:
    def __init__(self, benchmark: Benchmark) -> None:
        if benchmark.namesakes > 1:
            raise Refused(Status.SKIPPED, "others of its name always run with it: rename it")
        self._benchmark, self._tree = benchmark, benchmark.runner.tree
        self._spans = self._tree.scratch / "timed-spans"

    def measure(self, metric: Metric) -> float:
        if metric == MEMORY:
            return self._added_memory()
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
                tree.node, benchmark.run, benchmark.command(ONE_CALL), tree.scratch
            )
        if metric.short_name not in (ALLOCATIONS.name, INSTRUCTIONS.name) and perf.usable(
            tree.node
        ):
            with suppress(Refused):  # Its timer cannot be followed, which callgrind does not need.
                return self._sample_stacks(seconds)
        dump, calls = self._callgrind_dump(*callgrind.WITH_STACKS)
        read = callgrind.allocations if metric == ALLOCATIONS else callgrind.instructions
        return read([dump], tree.folder).per_call(calls)

    def _added_memory(self) -> float:
        """Return the peak with set-up and one call, less that of the program running nothing."""
        benchmark = self._benchmark
        peak = benchmark.ask("usage", command := benchmark.command(ONE_CALL))["peak_bytes"]
        benchmark.result("real_time")
        idle = benchmark.ask("usage", [*command, "--benchmark_list_tests=true"])["peak_bytes"]
        return float(max(0, peak - idle))

    def _hardware_count(self, metric: Metric) -> float:
        benchmark, noting = self._benchmark, timed_spans.prefix(self._tree.node, self._spans)
        command = [*noting, *benchmark.command(_COUNTING_SECONDS[0])]
        benchmark.ask("count", command, event=event_of(metric))
        calls = benchmark.iterations()
        cpu_seconds = (benchmark.result("cpu_time").samples[-1]) * calls
        spans = timed_spans.of_last_run(timed_spans.read(self._spans), cpu_seconds)
        return sum(span.counted for span in spans) / calls

    def _callgrind_dump(self, *options: str) -> tuple[str, int]:
        """Return the dump of the last timed loop, and the number of calls in it."""
        benchmark, folder = self._benchmark, self._tree.scratch / "callgrind"
        if "/threads:" in benchmark.name and benchmark.by_real_time:
            raise Refused(Status.SKIPPED, "callgrind cannot tell the loops of its threads apart")
        for seconds in _COUNTING_SECONDS:
            under = callgrind.prefix(self._tree.node, folder, *_AROUND_THE_LOOP, *options)
            benchmark.run([*under, *benchmark.command(seconds, 2)])  # The first one warms up.
            calls = benchmark.iterations()
            if not (dumps := sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))):
                raise Refused(Status.SKIPPED, "callgrind cannot find its loop: do not strip it")
            if callgrind.total(dump := callgrind.read(dumps[-1])) >= _ENOUGH_INSTRUCTIONS:
                break
        if "benchmark::State::PauseTiming" in dump:
            raise Refused(Status.SKIPPED, "it pauses its timer, which callgrind cannot follow")
        return dump, calls

    def _sample_stacks(self, seconds: float) -> Profile:
        benchmark, tree = self._benchmark, self._tree
        # The library's trial runs, and its margin, take about as long again.
        command = [*timed_spans.prefix(tree.node, self._spans), *benchmark.command(seconds / 2)]
        recording = perf.record(tree.node, benchmark.run, command, tree.scratch)
        spans = timed_spans.read(self._spans)
        timed = recording.within([(span.start, span.end) for span in spans])
        real = sum(span.end - span.start for span in spans)
        expected = real if benchmark.by_real_time else sum(span.cpu_seconds for span in spans)
        unsampled = 1 - len(timed.samples) / (expected * perf.rate())
        return timed.profile(tree.folder).with_unsampled(unsampled)
