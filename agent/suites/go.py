"""`kind = "go"`: the benchmarks that `go test -bench` runs. A turn is a process."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats import go
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    HARDWARE,
    MEAN,
    MEMORY,
    P99,
    TIME,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import GoSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.native_source import Source, code_digest
from benchfleet.agent.suites import go_build, go_source, offers
from benchfleet.agent.suites.compiled import SelfBuilt
from benchfleet.agent.suites.go_build import ALL_ALLOCATIONS, ALL_NANOSECONDS
from benchfleet.agent.suites.go_probes import Probes
from benchfleet.agent.suites.go_program import TIME_UNIT, Benchmark, call_time, first_unit
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.slow_start import SlowStart

_RUNS, _PROCESS_SECONDS = 6, 0.04  # Short processes were no noisier than long ones.
_LONG_SECONDS = 0.2  # Of a run that has to get past a slow start.
_NOT_COUNTERS = (TIME_UNIT, "MB/s", ALL_ALLOCATIONS, ALL_NANOSECONDS)


class Go(SelfBuilt[GoSuite]):
    has_counters, built_from = True, (".go", ".s")
    why_not_listed = "its package's test program does not have it"

    def __init__(self, tree: Tree, suite: GoSuite, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self._arguments = go_build.Arguments.of(suite.args)
        self._call_seconds: dict[str, float] = {}
        self._filtered_out: set[tuple[str, str]] = set()  # Functions, each with its package.
        self._ran: set[tuple[str, str]] = set()  # Those that were free to run all their parts.

    @cached_property
    def _sources(self) -> dict[str, list[Source]]:
        """The test files that have benchmarks, by their package's folder."""
        packages = defaultdict(list)
        for source in inventory.sources(self.tree, ["_test.go"], "func Benchmark"):
            packages[go_source.package_of(source)].append(source)
        return packages

    def compile(self, step: Step) -> dict[str, dict[str, str]]:
        build = go_build.Build(self.tree, self.suite, self.products, step)
        build.run(leaving=self._has_closer_suite)
        return {"programs": build.programs, "unbuilt": build.unbuilt}

    def _has_closer_suite(self, folder: str) -> bool:
        inner = (
            suite for suite in self.siblings if Path(self.suite.path) in Path(suite.path).parents
        )
        return any(go_build.chooses(suite, folder) for suite in inner)

    def programs(self) -> list[Path]:
        return list(map(Path, self.built["programs"].values()))

    def declared(self) -> Iterable[Declared]:
        sources = (source for package in self._sources.values() for source in package)
        seen = (source for source in sources if go_source.is_seen_by_go(source.file))
        return [declared for source in seen for declared in go_source.declared(source)]

    def is_left_to_others(self, declared: Declared) -> bool:
        package, function = declared.scope, declared.name.partition("/")[0]
        if function != declared.name and (package, function) not in self._ran:
            return True  # What is said of its function covers it.
        if package in self.built["programs"]:
            return (package, function) in self._filtered_out
        return self._has_closer_suite(package) or not go_build.chooses(self.suite, package)

    def explain_absence(self, declared: Declared) -> str:
        error = self.built["unbuilt"].get(declared.scope)
        usual = super().explain_absence(declared)
        return f"its module does not build: {error}" if error and not declared.why_not else usual

    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        found, others = list[Found](), list[SuiteCase]()
        for self.folder, program in self.built["programs"].items():  # noqa: B020
            try:
                names = self._chosen(program) if Path(program).exists() else []
            except Refused as error:
                others.append(self.unlisted(self.folder, error))
                continue
            for name in names:
                self.inventory.account_for(self.folder, name)
                try:
                    timed, skipped = self._list_function(name)
                except Refused as error:
                    timed, skipped = [], [self.unlisted(name, error)]
                if timed and not self._arguments.filters:
                    self._ran.add((self.folder, name))
                found += timed
                others += skipped
        return found, others

    def _chosen(self, program: str) -> list[str]:
        """Return a program's functions; or, if the suite has a filter, the cases that it runs."""
        listed = self.printed([program, "-test.list=^Benchmark", *self._arguments.running])
        functions = re.findall(r"^Benchmark\w*$", listed, re.MULTILINE)
        if not self._arguments.filters:
            return functions
        self._filtered_out |= {(self.folder, function) for function in functions}
        lines = Benchmark(self, self._arguments.running, "").lines(
            "1x", 1, "-test.bench=.", *self._arguments.filters
        )
        return list(dict.fromkeys(line.name for line in lines))

    def _list_function(self, name: str) -> tuple[list[Found], list[SuiteCase]]:
        """Run a function, which alone shows its sub-benchmarks. Return those, and the skipped."""
        benchmark = Benchmark(self, self._arguments.running, name)
        lines, found, skipped = benchmark.lines("1x"), [], []
        benchmark.note_timed_set_ups(lines)
        sources = {file: code_digest(code.encode()) for file, code in self._code(name).items()}
        for line in lines:
            self.inventory.account_for(self.folder, line.name)
            if line.status != Status.OK:
                skipped.append(self.skipped(line.name, f"it skips itself: {line.reason}"))
            elif unit := first_unit(line):
                address = json.dumps([self.folder, line.name, unit])
                found.append(Found(self.folder, line.name, address, sources, self._metric(unit)[0]))
            else:
                skipped.append(
                    self.skipped(line.name, "it hides its time, and reports no other figure")
                )
        return found, skipped if lines else [self.skipped(name, "it skips itself")]

    def _metric(self, unit: str) -> tuple[Metric, float]:
        """Return the metric of a benchmark's first figure, and the factor into that one's unit."""
        counter = self.suite.counters.get(unit)
        return (
            (TIME, 1e-9)
            if unit == TIME_UNIT
            else metric_for(unit, counter.better if counter else "")
        )

    def watches_mean(self, case: SuiteCase) -> bool:
        return bool(case.address) and json.loads(case.address)[2] == TIME_UNIT

    def _code(self, name: str) -> dict[str, str]:
        """Return a benchmark's function, by its file."""
        return {
            source.file: source.text[function.start : function.end]
            for source in self._sources.get(self.folder, ())
            for function in source.functions
            if function.name == name.partition("/")[0]
        }

    def offers(self) -> Offers:
        counts = offers.of_processor(no_valgrind=offers.without(self.tree.node, "valgrind"))
        return {
            MEAN: None,
            P99: "Go does not time single calls",
            MEMORY: None,
            ALLOCATIONS: None,
            **counts,
        }

    def uses_valgrind(self, metric: Metric) -> bool:
        return metric.source == VALGRIND

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self.folder, name, unit = json.loads(case.address)
        self._benchmark = Benchmark(self, self._arguments.running, name, unit)
        self._slow_start, self.observed = SlowStart(self.tree, case.name), Measurement()

    def _first_runs(self, case: SuiteCase) -> list[go.Line]:
        """Learn how long its calls and runs are. Return any runs made that can serve as samples."""
        benchmark, slow_start, lines = self._benchmark, self._slow_start, []
        if not slow_start.is_tried:
            started, lines = time.monotonic(), benchmark.timed()
            timed = sum(call_time(line) * line.calls for line in lines)
            slow_start.look_for(
                call_time(lines[-1]),
                timed / (time.monotonic() - started),
                lambda seconds: call_time(benchmark.timed(seconds)[-1]),
            )
        if slow_start.is_found:
            benchmark.least_seconds, lines = max(_LONG_SECONDS, benchmark.least_seconds), []
        if case.name not in self._call_seconds:
            lines = lines or benchmark.timed()
            self._call_seconds[case.name] = call_time(lines[-1])
        return lines

    def _pace(self, case: SuiteCase) -> float:
        """Return roughly how long one call takes."""
        self._first_runs(case)
        return self._call_seconds[case.name]

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self._probes(case).added_memory()]
        if metric.source in (HARDWARE, VALGRIND):
            if any("StopTimer" in code for code in self._code(self._benchmark.name).values()):
                raise Refused(Status.SKIPPED, "it stops its timer, which a count cannot follow")
            return [self._probes(case).count_per_call(metric)]
        if metric == ALLOCATIONS:
            return [self._probes(case).allocations()]
        if metric == MEAN:
            seconds = self._pace(case)
            return [call_time(self._benchmark.timed(calls_for_mean(seconds) * seconds)[-1])]
        lines, seconds = self._first_runs(case), self._pace(case)
        runs = max(
            1, min(_RUNS, int(_PROCESS_SECONDS / max(seconds, self._benchmark.least_seconds)))
        )
        return self._figures(lines if len(lines) >= runs else self._benchmark.timed(runs=runs))

    def _figures(self, lines: list[go.Line]) -> list[float]:
        """Return the samples of a process's runs, and note what else they show."""
        fastest, first_call = min(lines, key=call_time), call_time(lines[0])
        if self._slow_start.is_found:  # A long run hides it.
            first_call = call_time(self._benchmark.results("1x")[0])
        figures = fastest.figures  # A rate of its own suffers from noise just as its time does.
        counters = {unit: value for unit, value in figures.items() if unit not in _NOT_COUNTERS}
        if self._benchmark.unit != TIME_UNIT:
            self.observed, scale = (
                Measurement(counters=counters),
                self._metric(self._benchmark.unit)[1],
            )
            return [figures[self._benchmark.unit] * scale]
        rate = figures.get("MB/s", 0) * 1e6
        self.observed = Measurement(
            work={"bytes/s": rate * call_time(fastest)} if rate else {},
            counters=counters,
            first_call=first_call,
            until_first_call=first_call,
        )
        return list(map(call_time, lines))

    def _probes(self, case: SuiteCase) -> Probes:
        return Probes(self._benchmark, self._pace(case))

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.prepare(case, metric)
        return self._probes(case).profile(metric, seconds)
