"""`kind = "google-benchmark"`. A binary cannot be told when to sample: a turn is a process."""

import json
import re
import shlex
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    HARDWARE,
    MEAN,
    MEMORY,
    P99,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.latency import calls_for_mean, calls_for_p99
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects.config import GoogleBenchmarkSuite
from benchfleet.agent.projects.kinds import offers
from benchfleet.agent.projects.kinds.compiled import MAX_OUTPUT_BYTES, programs_matching
from benchfleet.agent.projects.kinds.google_benchmark_probes import Probes
from benchfleet.agent.projects.kinds.google_benchmark_program import Benchmark
from benchfleet.agent.projects.kinds.offers import Offers
from benchfleet.agent.projects.kinds.runner import Found, Runner
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.native_source import NativeSources
from benchfleet.agent.projects.tree import Tree, run

# Short processes were less noisy than long ones for the same total time.
_REPETITIONS, _SECONDS, _PROCESS_SECONDS = 20, 0.0002, 0.02
_NUMBER = re.compile(r"[0-9a-fx]*[0-9][0-9a-f]*")


class GoogleBenchmark(Runner[GoogleBenchmarkSuite]):
    has_counters = True

    def __init__(self, tree: Tree, suite: GoogleBenchmarkSuite) -> None:
        super().__init__(tree, suite)
        self._glob, *self._arguments = shlex.split(suite.command)
        self._filtered = any("benchmark_filter" in argument for argument in self._arguments)
        self._output = tree.scratch / "google-benchmark"
        self._call_seconds: dict[str, float] = {}

    @cached_property
    def _sources(self) -> NativeSources:
        return NativeSources(self.tree.folder)

    def cases(self) -> list[SuiteCase]:
        found, unlisted = [], []
        for label, path in programs_matching(self.tree.folder, self._glob).items():
            try:
                names = self._names(path)
            except Refused as error:
                unlisted.append(self.unlisted(label, error))
                continue
            if not (names or self._filtered):
                unlisted.append(self.skipped(label, "the program lists no benchmark"))
            totals, seen = Counter(names), Counter[str]()
            for name in names:
                place = [seen[name], totals[name]] if totals[name] > 1 else []
                address = json.dumps([path, name, *place])
                found.append(Found(label, name, address, self._sources.fingerprints(name)))
                seen[name] += 1
        return [*self.named(found), *unlisted]

    def _names(self, path: str) -> list[str]:
        """Return a program's benchmarks, without whatever else it prints as it starts."""
        # Versions after 1.9.5 list in the format that the arguments or the environment name.
        listing = ["--benchmark_list_tests=true", "--benchmark_format=console"]
        command = [path, *self._arguments, *listing]
        run(self.worker, command, self.cpus, self.timeout, self._output)
        lines, opened = self._printed_lines(), self._output.with_suffix(".out")
        opened.unlink(missing_ok=True)
        with suppress(Refused):  # Some programs take it for an error that nothing matches.
            nothing = ["--benchmark_filter=^$", f"--benchmark_out={opened}"]
            run(self.worker, [*command, *nothing], self.cpus, self.timeout, self._output)
        banner = Counter(_NUMBER.sub("", line) for line in self._printed_lines())
        names = []
        for line in lines:
            if banner[shape := _NUMBER.sub("", line)]:
                banner[shape] -= 1
            else:
                names.append(line)
        # If the library is there and our filter changed nothing, the program has set its own.
        return lines if opened.exists() and not (names or self._filtered) else names

    def _printed_lines(self) -> list[str]:
        with self._output.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            return [line for line in file.read(MAX_OUTPUT_BYTES).split("\n") if line]

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        no_compiler = offers.without(self.tree.node, "cc")
        counts = offers.of_processor(no_counters=no_compiler, no_valgrind=no_valgrind)
        return {MEAN: None, P99: None, MEMORY: None, ALLOCATIONS: no_valgrind, **counts}

    def _benchmark(self, case: SuiteCase) -> Benchmark:
        path, name, *place = json.loads(case.address)
        benchmark = Benchmark(self, [path, *self._arguments], name, *place)
        if benchmark.by_real_time and self.suite.threads == 1:
            benchmark.cpus = self.tree.node.cpus
        return benchmark

    def _seconds(self, case: SuiteCase) -> float:
        """Return roughly how long one call takes."""
        if case.name not in self._call_seconds:
            self._call_seconds[case.name] = max(min(self._times(case, 1)), 1e-10)
        return self._call_seconds[case.name]

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self._seconds(case)
        self.observed = Measurement()

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        benchmark, seconds = self._benchmark(case), self._seconds(case)
        if metric == MEAN:
            return [benchmark.mean(calls_for_mean(seconds) * seconds)]
        if metric == P99:
            return benchmark.single_calls(calls_for_p99(max(seconds, benchmark.set_up_seconds())))
        if metric in (MEMORY, ALLOCATIONS) or metric.source in (HARDWARE, VALGRIND):
            return [Probes(benchmark).measure(metric)]
        fit = _PROCESS_SECONDS / max(seconds, _SECONDS)
        return self._times(case, max(1, min(int(fit), _REPETITIONS)))

    def _times(self, case: SuiteCase, repetitions: int) -> list[float]:
        benchmark = self._benchmark(case)
        benchmark.run(benchmark.command(_SECONDS, repetitions))
        by_real_time, real = benchmark.result("real_time"), benchmark.by_real_time
        timed = by_real_time if real else benchmark.result("cpu_time")
        samples = _samples(timed)
        self.observed = Measurement(
            first_call=samples[0],
            until_first_call=samples[0],
            real_time=None if real else min(_samples(by_real_time)),
            work=timed.work,
            counters=timed.counters or {},
        )
        return samples

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        found = Probes(self._benchmark(case)).profile(metric, seconds)
        return replace(found, call_seconds=self._seconds(case))


def _samples(entry: Entry) -> list[float]:
    return list(entry.samples) or [entry.value or 0.0]
