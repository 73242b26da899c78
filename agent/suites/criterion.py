"""`kind = "criterion"`: the `cargo bench` targets that use criterion.rs. A turn is a process."""

import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from pathlib import Path

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats import console, criterion
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    ALLOCATIONS,
    INSTRUCTIONS,
    MEAN,
    MEMORY,
    P99,
    TIME,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.profilers import callgrind, massif, perf
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.profilers.tools import empty_folder
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import CriterionSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.native_source import file_fingerprint
from benchfleet.agent.suites import cargo, criterion_copy, criterion_source, offers
from benchfleet.agent.suites.cargo import Target
from benchfleet.agent.suites.compiled import SelfBuilt
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Found
from benchfleet.agent.suites.slow_start import SlowStart

_WARM_UP_SECONDS, _SECONDS = 0.005, 0.03
_LONGEST_WARM_UP = 2.0  # Seconds, for a case with a slow start.
_TRIAL_RUNS = 8  # A warm-up doubles its calls from run to run, and each run may start slowly.
_FIRST_CALL = re.compile(rf"{criterion_copy.FIRST_CALL} ([\d.]+) (.*)")
_LISTED = re.compile(r"^(.+): bench(?:mark)?$", re.MULTILINE)
_SHORTENED = re.compile(r"(.{90,})\.\.\.( #\d+)?")  # criterion cuts a title at 100 bytes.
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")
_CLOCK_READINGS = 4  # That criterion makes for one run of calls. The middle two enclose them.
_COUNTED_SECONDS, _MOST_COUNTED = 0.002, 1000  # Of the calls over which a count is averaged.


class Criterion(SelfBuilt[CriterionSuite]):
    built_from = (".rs",)
    _first_call: float | None = None  # Seconds, in the latest run.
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

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        source, title = json.loads(case.address)
        path = os.path.normpath(self.tree.folder / source)
        self._use(
            next(each for each in self._targets if os.path.normpath(each.source) == path), title
        )
        self._slow_start, self.observed = SlowStart(self.tree, case.name), Measurement()

    def _usual_run(self) -> tuple[criterion.Benchmark, criterion.Sample]:
        """Make a short run, or a long one if the case has a slow start."""
        slow_start, short = self._slow_start, None
        if not slow_start.is_tried and self._reads(criterion_copy.MEASURING):
            started, short = time.monotonic(), self._measure(_SECONDS)
            share = sum(short[1].times) * 1e-9 / (time.monotonic() - started)
            runs = _TRIAL_RUNS * _least(short[1])

            def trial(seconds: float) -> float:
                return _least(self._measure(max(_SECONDS, runs), max(seconds, runs))[1])

            if runs < _LONGEST_WARM_UP / 2:
                slow_start.look_for(_least(short[1]), share, trial)
        if slow_start.is_found:
            warm_up = slow_start.long_run(_LONGEST_WARM_UP)
            return self._measure(warm_up / 2, warm_up)
        return short or self._measure(_SECONDS)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self._added_memory()]
        if metric == ALLOCATIONS:
            return [self.profile(case, metric, 0).total]
        if metric.source == VALGRIND:
            dump, calls = self._callgrind_dump()
            return [callgrind.total(dump) / calls]
        benchmark, sample = self._usual_run()
        if metric != MEAN:
            entry = criterion.read_benchmark(benchmark, sample, datetime.now(UTC))
            first_call = self._first_call
            self.observed = Measurement(
                work=entry.work, first_call=first_call, until_first_call=first_call
            )
            return list(entry.samples)
        if sum(sample.iters) < (calls := calls_for_mean(_mean(sample))):
            _, sample = self._measure(calls * _mean(sample))
        return [_mean(sample)]

    def _measure(
        self, seconds: float, warm_up: float = _WARM_UP_SECONDS
    ) -> tuple[criterion.Benchmark, criterion.Sample]:
        whole = self.products / "whole-seconds"  # Before version 0.5, it takes no fractions.
        try:
            printed = self._run_for(math.ceil(seconds) if whole.exists() else seconds, warm_up)
        except Refused as error:
            if whole.exists() or "Invalid value" not in f"{error} {self.close()}":
                raise
            whole.touch()
            return self._measure(seconds, warm_up)
        first_calls = {title: float(each) * 1e-9 for each, title in _FIRST_CALL.findall(printed)}
        self._first_call = first_calls.get(self._title)
        if any(entry.metric != TIME for entry in console.entries(printed)):
            raise Refused(Status.SKIPPED, "it measures something other than time")
        for folder in criterion.benchmark_folders(self._home):
            described = json.loads((folder / "benchmark.json").read_bytes())
            if self._title in (described.get("title"), described["full_id"]):
                sample = criterion.Sample.model_validate_json((folder / "sample.json").read_bytes())
                return criterion.Benchmark.model_validate(described), sample
        raise Refused(
            Status.FAILED,
            "criterion stored no sample of it: the compiler may have removed its work",
        )

    def _run_for(self, seconds: float, warm_up: float) -> str:
        empty_folder(self._home)
        sizes = [
            f"--nresamples={criterion_copy.RESAMPLES}",
            f"--sample-size={criterion_copy.SAMPLES}",
        ]
        warm_up, variables = math.ceil(warm_up) if isinstance(seconds, int) else warm_up, []
        if self._reads(criterion_copy.MEASURING):
            variables = [
                f"{criterion_copy.MEASURING}={seconds}",
                f"{criterion_copy.WARMING_UP}={warm_up}",
            ]
        else:
            sizes += [f"--warm-up-time={warm_up}", f"--measurement-time={seconds}"]
        return self.printed(["env", *variables, *self._command("--noplot", *sizes)])

    def _added_memory(self) -> float:
        """Return the peak with one call, less that of all set-ups, plus what calls keep."""

        @cache
        def peak_after(calls: int) -> Peak:
            more = [f"{criterion_copy.CALLS}={calls - 1}"] if calls > 1 else []
            return Peak(calls, self.peak_bytes(["env", *more, *self._command("--test")]))

        one_call = max(0, peak_after(1).bytes - self.peak_bytes(self._command("--list")))
        return one_call + kept_bytes(peak_after, self._call_seconds(), one_call)

    def _call_seconds(self) -> float:
        return _mean(self._usual_run()[1])

    def _callgrind_dump(self, *options: str) -> tuple[str, int]:
        """Return the dump of some calls after the first, and their number."""
        folder, fit = self.scratch / "callgrind", _COUNTED_SECONDS / self._call_seconds()
        self._slow_start.check_countable()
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
        self.prepare(case, metric)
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
        return replace(found, call_seconds=self._call_seconds())

    def _sample_stacks(self) -> Profile:
        times: list[list[float]] = []

        def watched(command: Sequence[str]) -> None:
            times.extend(
                self.ask("watch", command, words=[": Profiling for", ": Complete"])["times"]
            )

        command = self._command("--profile-time=1")
        recording = perf.record(self.tree.node, watched, command, self.scratch)
        return recording.within(list(zip(*times, strict=False))).profile(self.tree.folder)


@lru_cache(maxsize=256)
def _has_text(program: str, text: str) -> bool:
    return text.encode() in Path(program).read_bytes()


def _least(sample: criterion.Sample) -> float:
    return min(ns / calls for ns, calls in zip(sample.times, sample.iters, strict=True)) * 1e-9


def _mean(sample: criterion.Sample) -> float:
    return sum(sample.times) / sum(sample.iters) * 1e-9
