"""`kind = "google-benchmark"`. A binary cannot be told when to sample: a turn is a process."""

import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.engine.turns import first_call_is_typical
from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    MEAN,
    MEMORY,
    P99,
    Metric,
)
from benchfleet.agent.metrics.latency import calls_for_mean, calls_for_p99
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import GoogleBenchmarkSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.native_source import C_SUFFIXES, Source
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites import google_benchmark_settings as settings
from benchfleet.agent.suites import google_benchmark_source, offers
from benchfleet.agent.suites.compiled import Prebuilt, programs_matching, write_whole
from benchfleet.agent.suites.google_benchmark_listing import Program, Way
from benchfleet.agent.suites.google_benchmark_probes import Probes
from benchfleet.agent.suites.google_benchmark_program import ONE_CALL, WARM_UP_VARIABLE, Benchmark
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.slow_start import SlowStart, is_far_faster

# Short processes were less noisy than long ones for the same total time.
_REPETITIONS, _SECONDS, _PROCESS_SECONDS = 20, 0.0002, 0.02
# In a gate, they are shorter still, so that both sides meet the machine in the same state.
_TURN_REPETITIONS, _TURN_SECONDS, _TURNS = 4, 0.002, 100
# Each thread times itself. In a shorter repetition they may run one after the other, and not meet.
_THREADED_SECONDS = 0.02
_FEWEST_REPETITIONS = 2  # The first may hold a slow first call, and nothing else.
_LONGEST_RUN = 0.5  # Seconds, for a case with a slow start. It is the library's default.
_LONGEST_FIXED = 0.5  # Seconds. A benchmark's own `Iterations` are kept if they take no longer.
# Options that would lengthen or spoil a run, and that no option of ours replaces.
_OVERRULED = re.compile(r"--benchmark_(min_warmup_time|dry_run|report_aggregates_only)(=.*)?")
_ALWAYS_MAP = "MALLOC_MMAP_THRESHOLD_=131072"  # The default, which glibc then never raises.


class _Pace(NamedTuple):
    call_seconds: float
    repetition_seconds: float
    least_seconds: float  # That a run must last, to get past a slow first call.
    timed_share: float  # Of a short run's process.
    real_call_seconds: float
    first_call: float  # Seconds, or those of a call in the first repetition.
    later_call: float  # The same for the last repetition, which may well be the slower.
    needs_warm_up: bool  # Without one, a slow first call leads the library to time single calls.
    can_share: bool


def _least_time(benchmark: Benchmark) -> float:
    """Return the seconds that a timed repetition has to last."""
    return _THREADED_SECONDS if benchmark.has_threads else _SECONDS


class GoogleBenchmark(Prebuilt[GoogleBenchmarkSuite]):
    has_counters = True

    def __init__(self, tree: Tree, suite: GoogleBenchmarkSuite, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self.arguments = [word for word in self.arguments if not _OVERRULED.fullmatch(word)]
        self._paces: dict[Way, _Pace] = {}

    def start(self) -> Worker:
        variables = self.tree.ahead_of_the_checkout() | self.suite.env | {WARM_UP_VARIABLE: "0"}
        return self.tree.shell(variables, self.target)

    @cached_property
    def _sources(self) -> list[Source]:
        return list(inventory.sources(self.tree, C_SUFFIXES, google_benchmark_source.MENTIONS))

    def declared(self) -> Iterable[Declared]:
        return google_benchmark_source.declared(self._sources)

    def is_left_to_others(self, declared: Declared) -> bool:
        return not declared.why_not and self.in_another_suite(declared.name.partition("/")[0])

    def spelled(self, name: str) -> str:
        return settings.name_without(name, settings.TIMES)

    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        found, others, files = [], [], google_benchmark_source.by_first_word(self._sources)
        for label, path in programs_matching(self.tree.folder, self.glob).items():
            try:
                program = Program(self, path, self.arguments)
            except Refused as error:
                others.append(self.unlisted(label, error))
                continue
            if not program.every:
                others.append(self.skipped(label, "the program lists no benchmark"))
            for name in set(program.every).difference(program.chosen):
                self.inventory.account_for(label, name)
            for name, ways in program.ways():
                word = re.search(r"[A-Za-z_]\w*", name)
                found.append(
                    Found(label, name, json.dumps(ways), files.get(word[0], {}) if word else {})
                )
        return found, others

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        no_compiler = offers.without(self.tree.node, "cc")
        counts = offers.of_processor(no_counters=no_compiler, no_valgrind=no_valgrind)
        return {MEAN: None, P99: None, MEMORY: None, ALLOCATIONS: no_valgrind, **counts}

    def _benchmark(self, way: Way) -> Benchmark:
        benchmark = Benchmark(self, way, self.arguments)
        if benchmark.by_real_time and self.suite.threads == 1:
            benchmark.cpus = self.tree.cpus
        return benchmark

    def _way(self, case: SuiteCase) -> Way:
        ways = json.loads(case.address)
        return Way(*ways[-1 if ways[1:] and self._too_many_iterations(case).exists() else 0])

    def _too_many_iterations(self, case: SuiteCase) -> Path:
        """Return a mark that outlasts the revision, since both sides of a gate must run alike."""
        return self.tree.lasting / f"too-many-iterations-{digest(ascii(case.name).encode())}"

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        ways = [Way(*way) for way in json.loads(case.address)]
        mark = self._too_many_iterations(case)
        weighed = self.tree.scratch / f"{mark.name}-weighed"
        if ways[1:] and not (weighed.exists() or mark.exists()):
            with suppress(Refused):  # It may work only with its own number.
                if self._takes_too_long(*ways):
                    mark.touch()
            weighed.touch()
        pace = self._pace(way := self._way(case))
        if not (slow_start := SlowStart(self.tree, case.name)).is_tried:
            self._look_for(slow_start, way)
        shortened = "its Iterations would take too long, so fewer are timed"
        self.observed = Measurement(
            reason=shortened if way != ways[0] and metric.is_first else None,
            can_share=pace.can_share and metric.is_first,
        )

    def turns_for(self, metric: Metric) -> int:
        return _TURNS if self.is_compared and metric.is_first else 1

    def _look_for(self, slow_start: SlowStart, way: Way) -> None:
        benchmark, pace = self._benchmark(way), self._pace(way)
        benchmark.warms_up = True

        def trial(seconds: float) -> float:
            benchmark.run(benchmark.command(seconds))
            return min(benchmark.samples())

        if not benchmark.fixed_iterations:
            slow_start.look_for(pace.call_seconds, pace.timed_share, trial)

    def _starts_slowly_without_malloc(self, case: SuiteCase) -> bool:
        """glibc maps a large block anew for the first few calls, which adds to no count."""
        benchmark, times = self._benchmark(self._way(case)), []
        long_run = SlowStart(self.tree, case.name).long_run(_LONGEST_RUN)
        for command in (
            benchmark.command(_SECONDS, _FEWEST_REPETITIONS),
            benchmark.command(long_run),
        ):
            benchmark.run(["env", _ALWAYS_MAP, *command])
            times.append(min(benchmark.samples()))
        return is_far_faster(times[1], times[0])

    def _takes_too_long(self, fixed: Way, free: Way) -> bool:
        """Return whether a benchmark's `Iterations` do, with no run of more calls than those."""
        iterations, benchmark = self._benchmark(fixed).fixed_iterations, self._benchmark(free)
        if iterations <= 1:
            return False
        benchmark.run(benchmark.command(ONE_CALL, _FEWEST_REPETITIONS))
        at_most = iterations * min(benchmark.samples("real_time"))  # The timer's cost is in it.
        return (
            at_most > _LONGEST_FIXED and iterations * self._pace(free).call_seconds > _LONGEST_FIXED
        )

    def _pace(self, way: Way) -> _Pace:
        """Return what a first run shows. It is kept as long as the build, for all lanes."""
        if way not in self._paces:
            which = self.suite.model_dump_json(), self.isa, way, _Pace._fields
            name = digest(ascii(which).encode())
            if not (file := self.tree.scratch / f"pace-{name}").exists():
                write_whole(file, json.dumps(self._find_pace(self._benchmark(way))))
            self._paces[way] = _Pace(*json.loads(file.read_text()))
        return self._paces[way]

    def _find_pace(self, benchmark: Benchmark) -> _Pace:
        started, least_time = time.monotonic(), _least_time(benchmark)
        is_alone = benchmark.observe(benchmark.command(least_time, _FEWEST_REPETITIONS))
        first_call = self._past_first_call(benchmark, _FEWEST_REPETITIONS)
        seconds = max(min(benchmark.samples()), 1e-10)
        repetition = max(least_time, seconds * (benchmark.last_calls() or 1))
        return _Pace(
            call_seconds=seconds,
            repetition_seconds=repetition,
            least_seconds=benchmark.least_seconds,
            timed_share=_FEWEST_REPETITIONS * repetition / (time.monotonic() - started),
            real_call_seconds=min(benchmark.samples("real_time")),
            first_call=first_call,
            later_call=benchmark.samples()[-1],
            needs_warm_up=benchmark.warms_up,
            # One that is timed in real time may start threads, and is given all CPUs for them.
            can_share=is_alone and not benchmark.by_real_time,
        )

    def _past_first_call(self, benchmark: Benchmark, repetitions: int) -> float:
        """Return the time of a call in the first repetition of the run that has just ended.

        The library takes a slow first call to mean that all are slow, and then times single calls,
        which is mostly to time its timer. Such a benchmark is run again, with a warm-up.
        """
        first_call = benchmark.samples()[0]
        if not benchmark.made_too_few_calls(_SECONDS):
            return first_call
        first_real, benchmark.warms_up = benchmark.samples("real_time")[0], True
        benchmark.run(benchmark.command(_least_time(benchmark), repetitions))
        if benchmark.made_too_few_calls(_SECONDS):  # Before version 1.7, it has no warm-up.
            # It goes on until it has had the least time, or five times that in real time.
            benchmark.least_seconds = 1.5 * max(first_call, first_real / 5)
            benchmark.run(benchmark.command(_least_time(benchmark)))
        return first_call

    def _warm(self, case: SuiteCase) -> tuple[Benchmark, _Pace]:
        benchmark, pace = self._benchmark(way := self._way(case)), self._pace(way)
        benchmark.warms_up, benchmark.least_seconds = True, pace.least_seconds
        if (slow_start := SlowStart(self.tree, case.name)).is_found:
            benchmark.least_seconds = max(slow_start.long_run(_LONGEST_RUN), pace.least_seconds)
        return benchmark, pace

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric.is_first:
            return self._times(case)
        benchmark, (seconds, *_) = self._warm(case)
        slow_start = SlowStart(self.tree, case.name)
        if metric == MEAN:
            return [self._mean(benchmark, self._pace(self._way(case)), slow_start)]
        if metric in (MEMORY, P99):  # These two choose their number of calls.
            benchmark = self._benchmark(self._way(case))
        if metric == MEMORY:
            return [Probes(benchmark).added_memory(seconds)]
        if metric == P99:
            return benchmark.single_calls(calls_for_p99(max(seconds, benchmark.set_up_seconds())))
        slow_start.check_countable(lambda: self._starts_slowly_without_malloc(case))
        return [Probes(benchmark).measure(metric)]

    def _mean(self, benchmark: Benchmark, pace: _Pace, slow_start: SlowStart) -> float:
        if slow_start.is_found:
            return benchmark.mean(benchmark.least_seconds, _FEWEST_REPETITIONS)
        length = calls_for_mean(pace.call_seconds) * pace.call_seconds
        # The library's trial runs get past the first call, unless that is as long as the run.
        if self.is_compared and pace.first_call < length / 4:
            return benchmark.mean(length, 1)
        return benchmark.mean(length, _FEWEST_REPETITIONS)

    def _repetitions(self, pace: _Pace) -> int:
        if not self.is_compared:
            fit = min(int(_PROCESS_SECONDS / pace.repetition_seconds), _REPETITIONS)
        elif first_call_is_typical(pace.first_call, pace.later_call):
            return 1
        else:
            seconds = max(pace.repetition_seconds, pace.real_call_seconds)
            fit = min(int(_TURN_SECONDS / seconds), _TURN_REPETITIONS)
        return max(_FEWEST_REPETITIONS, fit)

    def _times(self, case: SuiteCase) -> list[float]:
        """Return one process's samples. The first process of a replicate gives the first call."""
        benchmark, pace = self._benchmark(way := self._way(case)), self._pace(way)
        repetitions, earlier = self._repetitions(pace), self.observed
        benchmark.warms_up = pace.needs_warm_up and earlier.first_call is not None
        benchmark.run(benchmark.command(_least_time(benchmark), repetitions))
        first_call = self._past_first_call(benchmark, repetitions)
        if (slow_start := SlowStart(self.tree, case.name)).is_found:
            benchmark.run(benchmark.command(slow_start.long_run(_LONGEST_RUN)))
        timed, real_time = benchmark.result(), min(benchmark.samples("real_time"))
        self.observed = replace(
            earlier,
            first_call=earlier.first_call or first_call,
            until_first_call=earlier.first_call or first_call,
            real_time=None
            if benchmark.by_real_time
            else min(real_time, earlier.real_time or real_time),
            work=timed.work,
            counters=timed.counters or {},
        )
        samples = benchmark.samples()
        # The sides are compared on equally many samples, which must not be just the first call's.
        return samples[1:] or samples if self.is_compared else samples

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.prepare(case, metric)
        benchmark, pace = self._warm(case)
        return replace(Probes(benchmark).profile(metric, seconds), call_seconds=pace.call_seconds)
