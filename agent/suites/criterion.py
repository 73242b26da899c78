"""`kind = "criterion"`: the `cargo bench` targets that use criterion.rs."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats.criterion import work_of
from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    INSTRUCTIONS,
    MEAN,
    MEMORY,
    P99,
    VALGRIND,
    Metric,
)
from benchfleet.agent.profilers import callgrind, massif, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import CriterionSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.native_source import file_fingerprint
from benchfleet.agent.suites import cargo, criterion_copy, criterion_source, offers
from benchfleet.agent.suites.cargo import Target
from benchfleet.agent.suites.criterion_plain import NO_SAMPLE, NOT_TIME, PlainRuns
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.served import Place, Served
from benchfleet.agent.suites.served_pace import Run
from benchfleet.agent.suites.served_program import Event

_RUN_SECONDS = 0.0005
_LONGEST_WARM_UP = 2.0  # Seconds, for a case with a slow start.
_LISTED = re.compile(r"^(.+): bench(?:mark)?$", re.MULTILINE)
_SHORTENED = re.compile(r"(.{90,})\.\.\.( #\d+)?")  # criterion cuts a title at 100 bytes.
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")
_CLOCK_READINGS = 4  # That criterion makes for one run of calls. The middle two enclose them.
_COUNTED_SECONDS, _MOST_COUNTED = 0.002, 1000  # Of the calls over which a count is averaged.


class Criterion(Served[CriterionSuite]):
    built_from = (".rs",)
    runs_alone, warm_up_runs = 40, 10
    why_not_listed = "no bench target that was built lists it"

    def compile(self, step: Step) -> list[Target]:
        return cargo.Build(self.tree, self.suite, self.products, step).targets()

    @cached_property
    def _targets(self) -> list[Target]:
        return [Target(*target) for target in self.built]

    def programs(self) -> list[Path]:
        return [Path(target.program) for target in self._targets if target.program]

    def declared(self) -> Iterable[Declared]:
        sources = inventory.sources(self.tree, self.built_from, criterion_source.MENTIONS)
        return criterion_source.declared(list(sources))

    def is_left_to_others(self, declared: Declared) -> bool:
        file, folder = Path(declared.file), self.tree.folder
        if any(folder / file == Path(target.source) for target in self._targets if target.program):
            return False
        paths = [Path(suite.path) for suite in self.siblings]
        theirs = any(
            path in file.parents and path not in Path(self.suite.path).parents for path in paths
        )
        return (
            theirs or cargo.chooses_targets(self.suite) or Path(self.suite.path) not in file.parents
        )

    def listed(self) -> tuple[list[Found], list[SuiteCase]]:
        found, others = list[Found](), []
        for target in self._targets:
            if not target.program:
                needs = (
                    f"--features={','.join(target.features)}" if target.features else "--workspace"
                )
                others.append(
                    self.skipped(target.name, f"cargo did not build it: add {needs} to args")
                )
            elif not _has_text(target.program, "CRITERION_HOME"):
                others.append(self.skipped(target.name, "it does not use criterion"))
            else:
                try:
                    every = self._titles(target, ["--bench"])
                    found += self._chosen(target, every)
                    others += [] if every else [self.skipped(target.name, "it lists no benchmark")]
                except Refused as error:
                    others.append(self.unlisted(target.name, error))
        return found, others

    def _titles(self, target: Target, arguments: Sequence[str]) -> list[str]:
        self._use(target, "")
        return _LISTED.findall(self.printed([str(target.program), *arguments, "--list"]))

    def _chosen(self, target: Target, every: list[str]) -> list[Found]:
        """Return the benchmarks that any filter among the suite's arguments takes in."""
        titles = self._titles(target, target.arguments) if target.arguments[1:] else every
        for title in set(every).difference(titles):
            self.inventory.account_for(target.name, title)
        source = file_fingerprint(self.tree.folder, target.source)
        file = os.path.relpath(target.source, self.tree.folder)
        return [Found(target.name, title, json.dumps([file, title]), source) for title in titles]

    def _use(self, target: Target, title: str) -> None:
        self._target, self._title, self._home = target, title, self.scratch / "criterion"
        self.folder = os.path.relpath(target.package, self.tree.folder)

    def placed(self, command: Sequence[str]) -> list[str]:
        variables = {**self._target.variables, "CRITERION_HOME": self._home}
        return super().placed(
            ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
        )

    def _command(self, *options: str) -> list[str]:
        cut = _SHORTENED.fullmatch(self._title)
        start = _SPECIAL.sub(r"\\\g<0>", cut[1] if cut else self._title)
        # The number is the benchmark's own, or else one that tells it from a namesake.
        pattern = f"^{start}" if cut else "^" + re.sub(r"( #\d+)$", r"(\1)?", start) + "$"
        return [str(self._target.program), "--bench", *options, pattern]

    def offers(self) -> Offers:
        no_valgrind = offers.without(self.tree.node, "valgrind")
        counted = INSTRUCTIONS if no_valgrind else INSTRUCTIONS.taken_from(VALGRIND)
        plain = {MEAN: None, P99: "criterion does not time single calls", MEMORY: None}
        return {**plain, ALLOCATIONS: no_valgrind, counted: no_valgrind}

    def _target_of(self, case: SuiteCase) -> Target:
        path = os.path.normpath(self.tree.folder / json.loads(case.address)[0])
        return next(target for target in self._targets if os.path.normpath(target.source) == path)

    def place_of(self, case: SuiteCase) -> Place:
        return Place(str(self._target_of(case).program), json.loads(case.address)[1])

    def choose(self, case: SuiteCase) -> None:
        self._use(self._target_of(case), self.place_of(case).name)
        is_served = self._reads(criterion_copy.SERVES)
        self._plain = None if is_served else PlainRuns(self, self._command, self._home, self._title)

    def serving_command(self) -> list[str]:
        return [str(self._target.program), "--bench", "--noplot"]

    def read_run(self, event: Event) -> Run:
        if (to_seconds := conversion(event["unit"], "s")) is None:
            raise Refused(Status.SKIPPED, NOT_TIME)
        seconds, work = (event["value"] or 0) * to_seconds, work_of(event["throughput"])
        calls, wall, cpu_seconds, waited = (
            event[key] for key in ("calls", "wall", "cpu", "waited")
        )
        return Run(calls, seconds, wall, seconds / calls, cpu_seconds, waited, work=work)

    def run_seconds(self) -> float:
        if self.slow_start.is_found:
            return self.slow_start.long_run(_LONGEST_WARM_UP) / self.warm_up_runs
        return _RUN_SECONDS

    def samples_of(self, runs: Sequence[Run], fastest: Run) -> list[float]:
        if not fastest.seconds:
            raise Refused(Status.FAILED, NO_SAMPLE)
        return super().samples_of(runs, fastest)

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self.select(case)
        if (metric.is_first or metric == MEAN) and not self._plain:
            self.enter(metric)

    def turns_for(self, metric: Metric) -> int:
        return 1 if self._plain else super().turns_for(metric)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self._added_memory()]
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            dump, calls = self._callgrind_dump()
            return [callgrind.total(dump) / calls]
        return self._plain.sample(metric) if self._plain else self.sample_time(metric)

    def _added_memory(self) -> float:
        """Return the peak with one call, less that of all set-ups, plus what calls keep."""

        @cache
        def peak_after(calls: int) -> Peak:
            more = [f"{criterion_copy.CALLS}={calls - 1}"] if calls > 1 else []
            return Peak(calls, self.peak_bytes(["env", *more, *self._command("--test")]))

        one_call = max(0, peak_after(1).bytes - self.peak_bytes(self._command("--list")))
        return one_call + kept_bytes(peak_after, self.call_seconds(), one_call)

    def call_seconds(self) -> float:
        return self._plain.call_seconds() if self._plain else super().call_seconds()

    def _callgrind_dump(self, *options: str) -> tuple[str, int]:
        """Return the dump of some calls after the first, and their number."""
        folder, fit = self.scratch / "callgrind", _COUNTED_SECONDS / self.call_seconds()
        self.slow_start.check_countable()
        # It is a power of ten, so that both sides nearly always make as many. One that makes its
        # inputs in batches reads the clock for each batch, so it gets a single call.
        for calls in dict.fromkeys([min(10 ** int(math.log10(max(1, fit))), _MOST_COUNTED), 1]):
            under = callgrind.prefix(
                self.tree.node, folder, "--dump-before=clock_gettime*", *options
            )
            self.run(["env", f"{criterion_copy.CALLS}={calls}", *under, *self._command("--test")])
            dumps = sorted(folder.glob("*.*"), key=lambda file: int(file.suffix[1:]))
            if len(dumps) == 2 * _CLOCK_READINGS and self._reads(criterion_copy.CALLS):
                return callgrind.read(dumps[-2]), calls
        if len(dumps) != _CLOCK_READINGS:
            reason = "it reads the clock itself, so callgrind cannot find its call"
            raise Refused(Status.SKIPPED, reason)
        warning = "its first call was counted, with any work that later calls do not repeat"
        self.observed = Measurement(reason=warning)
        return callgrind.read(dumps[-2]), 1

    def _reads(self, variable: str) -> bool:
        """Return whether the program was built with the copy of criterion that reads a variable."""
        return _has_text(str(self._target.program), variable)

    def _callgrind_profile(self, read: Callable[[Sequence[str], Path], Profile]) -> Profile:
        dump, calls = self._callgrind_dump(*callgrind.WITH_STACKS)
        return read([dump], self.tree.folder).per_call(calls)

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.select(case)
        tree = self.tree
        if metric == MEMORY:
            return massif.record(tree.node, self.run, self._command("--test"), self.scratch)
        if metric == ALLOCATIONS:
            return self._callgrind_profile(callgrind.allocations)
        # perf would count the inputs that `iter_batched` makes outside the timer.
        batched = re.search(rb"iter_(batched|with_setup)", Path(self._target.source).read_bytes())
        if batched or metric.source == VALGRIND or not perf.usable(tree.node):
            found = self._callgrind_profile(callgrind.instructions)
        else:
            found = self._sample_stacks()
        return replace(found, call_seconds=self.call_seconds())

    def _sample_stacks(self) -> Profile:
        times: list[list[float]] = []

        def watched(command: Sequence[str]) -> None:
            times.extend(
                self.ask("watch", command, words=[": Profiling for", ": Complete"])["times"]
            )

        command = self._command("--profile-time=1")
        recording = perf.record(self.tree.node, watched, command, self.scratch)
        return recording.real_time_profile(self.tree.folder, list(zip(*times, strict=False)))


@lru_cache(maxsize=256)
def _has_text(program: str, text: str) -> bool:
    return text.encode() in Path(program).read_bytes()
