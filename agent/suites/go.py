"""`kind = "go"`: the benchmarks that `go test -bench` runs."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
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
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import GoSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.native_source import Source, code_digest
from benchfleet.agent.suites import go_build, go_listing, go_program, go_source, offers
from benchfleet.agent.suites.go_probes import Probes, allocations
from benchfleet.agent.suites.go_program import TIME_UNIT, Program
from benchfleet.agent.suites.go_set_up import TimedSetUp, without_set_up
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.served import Place, Served
from benchfleet.agent.suites.served_pace import Run
from benchfleet.agent.suites.served_program import Event, skip_in

_STORED_SECONDS = 0.002  # Of a run.
_COMPARED_SECONDS = 0.0005  # The shorter the turns, the more alike is the machine that both meet.
_PARALLEL_SECONDS = 0.005  # A shorter run of RunParallel mostly times the waking of its threads.
_LONG_SECONDS = 0.2  # Of a run that has to get past a slow start.


class Go(Served[GoSuite]):
    in_go, runs_alone = True, 6
    has_counters, built_from = True, (".go", ".s")
    why_not_listed = "its package's test program does not have it"

    def __init__(self, tree: Tree, suite: GoSuite, lane: int = 0) -> None:
        super().__init__(tree, suite, lane)
        self._arguments = go_build.Arguments.of(suite.args)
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

    @property
    def _program(self) -> Program:
        """That of the present folder."""
        return Program(self.built["programs"][self.folder], self._arguments.running, len(self.cpus))

    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        found, others = list[Found](), list[SuiteCase]()
        for self.folder, program in self.built["programs"].items():  # noqa: B020
            try:
                functions = self._run_once() if Path(program).exists() else {}
            except Refused as error:
                others.append(self.unlisted(self.folder, error))
                continue
            for name, events in functions.items():
                if isinstance(events, SuiteCase):
                    self.inventory.account_for(self.folder, name)
                    others.append(events)
                    continue
                timed, skipped = self._cases_of(name, events)
                if timed and not self._arguments.filters:
                    self._ran.add((self.folder, name))
                found += timed
                others += skipped
        return found, others

    def _run_once(self) -> go_listing.Listed:
        """Run the present program's functions, as far as any filter of the suite takes them in."""
        program, filters = self._program, self._arguments.filters
        listed = self.printed([program.path, "-test.list=^Benchmark", *program.arguments])
        functions = re.findall(r"^Benchmark\w*$", listed, re.MULTILINE)
        ran = go_listing.run_once(
            functions, lambda: self.serve(program.command(*filters)), self.unlisted
        )
        if not filters:
            return {function: ran.get(function, []) for function in functions}
        self._filtered_out |= {(self.folder, function) for function in functions}
        return {function: events for function, events in ran.items() if events}

    def _cases_of(
        self, function: str, events: Sequence[Event]
    ) -> tuple[list[Found], list[SuiteCase]]:
        """Return a function's cases, and its parts that are skipped."""
        found, skipped = [], []
        sources = {file: code_digest(file, code) for file, code in self._code(function).items()}
        self.inventory.account_for(self.folder, function)
        for event in events:
            self.inventory.account_for(self.folder, name := event["name"])
            if skip := skip_in(event):
                skipped.append(self.skipped(name, str(skip)))
            elif unit := go_program.first_unit(event):
                address = json.dumps([self.folder, name, unit])
                found.append(Found(self.folder, name, address, sources, self._metric(unit)[0]))
            else:
                skipped.append(self.skipped(name, "it hides its time, and reports no other figure"))
        return found, skipped if events else [self.skipped(function, "it skips itself")]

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

    def place_of(self, case: SuiteCase) -> Place:
        folder, name, _ = json.loads(case.address)
        return Place(self.built["programs"][folder], name)

    def choose(self, case: SuiteCase) -> None:
        self.folder, self._name, self._unit = json.loads(case.address)
        self._set_up = TimedSetUp(self.tree, self.folder, self._name)

    def serving_command(self) -> list[str]:
        return self._program.command()

    def read_run(self, event: Event) -> Run:
        run = go_program.read_run(event, self._unit)
        if not math.isfinite(run.figure):
            raise Refused(Status.FAILED, f"it does not report {self._unit} in every run")
        return run

    def run_seconds(self) -> float:
        if self.slow_start.is_found:
            return max(self._set_up.run_seconds, _LONG_SECONDS)
        if self.is_compared and self._unit == TIME_UNIT:
            is_parallel = self._entered and self._entered.event.get("parallel")
            least = _PARALLEL_SECONDS if is_parallel else _COMPARED_SECONDS
            return max(self._set_up.subtracted_run_seconds, least)
        return max(self._set_up.run_seconds, _STORED_SECONDS)

    def call_time(self, run: Run) -> float:
        """Subtracting a timed set-up allows short turns. A stored value is Go's own ns/op."""
        if self.is_compared and self._set_up.run_seconds and not self.slow_start.is_found:
            return without_set_up(run, self.timer)
        return run.call_seconds

    def examine(self) -> None:
        self._set_up.look_for(self.timer)

    def samples_of(self, runs: Sequence[Run], fastest: Run) -> list[float]:
        if self._unit == TIME_UNIT:
            return super().samples_of(runs, fastest)
        return [fastest.figure * self._metric(self._unit)[1]]

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self.select(case)
        if metric.is_first or metric in (MEAN, ALLOCATIONS):
            self.enter(metric)
        if self._unit != TIME_UNIT:  # Its first call's time says nothing about its figure.
            self.observed = Measurement(holds_lock=self.observed.holds_lock)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self._probes().added_memory()]
        if metric.source in (HARDWARE, VALGRIND):
            if any("StopTimer" in code for code in self._code(self._name).values()):
                raise Refused(Status.SKIPPED, "it stops its timer, which a count cannot follow")
            return [self._probes().count_per_call(metric)]
        if metric == ALLOCATIONS:
            return [allocations(self.timer, self.pace().call_seconds)]
        return self.sample_time(metric)

    def _probes(self) -> Probes:
        return Probes(self, self._program, self._name, self.call_seconds())

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.select(case)
        return self._probes().profile(metric, seconds)
