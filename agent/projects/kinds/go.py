"""`kind = "go"`: the benchmarks that `go test -bench` runs. A turn is a process."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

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
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, perf, pprof, stacks
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import inventory
from benchfleet.agent.projects.config import GoSuite
from benchfleet.agent.projects.inventory import Declared
from benchfleet.agent.projects.kinds import go_build, go_source, offers
from benchfleet.agent.projects.kinds.compiled import SelfBuilt
from benchfleet.agent.projects.kinds.go_build import ALL_ALLOCATIONS, ALL_NANOSECONDS
from benchfleet.agent.projects.kinds.native_leaks import Peak, kept_bytes
from benchfleet.agent.projects.kinds.offers import Offers
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import Step, SuiteCase
from benchfleet.agent.projects.native_source import Source, code_digest
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.tree import Tree

# A run lasts the first of these that dwarfs any timed set-up. The last is Go's own default.
_LENGTHS, _DWARFS = (0.002, 0.02, 0.2, 1), 50
_RUNS, _PROCESS_SECONDS = 6, 0.04  # Short processes were no noisier than long ones.
_COUNTED_SECONDS = 0.005  # Of calls. A process's own instructions vary by some tens of thousands.
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")
_TIME = "ns/op"
_NOT_COUNTERS = (_TIME, "MB/s", ALL_ALLOCATIONS, ALL_NANOSECONDS)
_OF_MEMORY = ("B/op", "allocs/op")


class Go(SelfBuilt[GoSuite]):
    has_counters, built_from = True, (".go", ".s")
    why_not_listed = "its package's test program does not have it"

    def __init__(self, tree: Tree, suite: GoSuite) -> None:
        super().__init__(tree, suite)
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
            for self._name in names:
                self.inventory.account_for(self.folder, self._name)
                try:
                    timed, skipped = self._list_function()
                except Refused as error:
                    timed, skipped = [], [self.unlisted(self._name, error)]
                self._ran |= (
                    {(self.folder, self._name)} if timed and not self._arguments.filters else set()
                )
                found += timed
                others += skipped
        return found, others

    def _chosen(self, program: str) -> list[str]:
        """Return a program's functions; or, if the suite has a filter, the cases that it runs."""
        listed = self.printed([program, "-test.list=^Benchmark", *self._arguments.running])
        functions = re.findall(r"^Benchmark\w*$", listed, re.MULTILINE)
        if not self._arguments.filters:
            return functions
        self._name = ""
        self._filtered_out |= {(self.folder, function) for function in functions}
        lines = self._lines("1x", 1, "-test.bench=.", *self._arguments.filters)
        return list(dict.fromkeys(line.name for line in lines))

    def _list_function(self) -> tuple[list[Found], list[SuiteCase]]:
        """Run a function, which alone shows its sub-benchmarks. Return those, and the skipped."""
        lines, found, skipped = self._lines("1x"), [], []
        once = [_seconds(line) for line in lines if _TIME in line.figures]
        if once and min(once) < _LENGTHS[-1]:
            self._note_timed_set_ups(3 if sum(once) < 0.1 else 1)
        sources = {file: code_digest(code.encode()) for file, code in self._code().items()}
        for line in lines:
            self.inventory.account_for(self.folder, line.name)
            if line.status != Status.OK:
                skipped.append(self.skipped(line.name, f"it skips itself: {line.reason}"))
            elif unit := _first_unit(line):
                address = json.dumps([self.folder, line.name, unit])
                found.append(Found(self.folder, line.name, address, sources, self._metric(unit)[0]))
            else:
                skipped.append(
                    self.skipped(line.name, "it hides its time, and reports no other figure")
                )
        return found, skipped if lines else [self.skipped(self._name, "it skips itself")]

    def _metric(self, unit: str) -> tuple[Metric, float]:
        """Return the metric of a benchmark's first figure, and the factor into that one's unit."""
        counter = self.suite.counters.get(unit)
        return (
            (TIME, 1e-9) if unit == _TIME else metric_for(unit, counter.better if counter else "")
        )

    def watches_mean(self, case: SuiteCase) -> bool:
        return bool(case.address) and json.loads(case.address)[2] == _TIME

    def _note_timed_set_ups(self, runs: int) -> None:
        """Mark the cases that time their set-up too, which a short run would give too much weight.

        The mark outlasts the revision, since both sides of a gate must run for equally long.
        """
        one, two = dict[str, float](), dict[str, float]()
        # A slow first call is no set-up, so a single call is always run again.
        for least, calls, count in ((one, 1, max(2, runs)), (two, 2, runs)):
            for line in (line for line in self._lines(f"{calls}x", count) if line.figures):
                least[line.name] = min(least.get(line.name, 1e9), _seconds(line) * calls)
        for name in one.keys() & two.keys():
            if (set_up := 2 * one[name] - two[name]) > one[name] / 4:
                length = next((each for each in _LENGTHS if each > _DWARFS * set_up), _LENGTHS[-1])
                self._mark(name).write_text(str(max(length, self._length(name))))

    def _length(self, name: str) -> float:
        mark = self._mark(name)
        return float((mark.exists() and mark.read_text()) or _LENGTHS[0])

    def _mark(self, name: str) -> Path:
        return self.tree.lasting / f"go-set-up-{digest(json.dumps([self.folder, name]).encode())}"

    def _code(self) -> dict[str, str]:
        """Return the present benchmark's function, by its file."""
        return {
            source.file: source.text[function.start : function.end]
            for source in self._sources.get(self.folder, ())
            for function in source.functions
            if function.name == self._name.partition("/")[0]
        }

    def _command(self, length: str, runs: int = 1, *more: str, threads: int = 0) -> list[str]:
        pattern = "/".join(
            "^" + _SPECIAL.sub(r"\\\g<0>", part) + "$" for part in self._name.split("/")
        )
        options = {"run": "^$", "bench": pattern, "benchtime": length, "count": runs, "v": "true"}
        options |= {"benchmem": "true", "cpu": threads or len(self.cpus)}
        ours = [*(f"-test.{key}={value}" for key, value in options.items()), *more]
        # The last of two flags counts, but Go reads none after a word that is not a flag.
        return [self.built["programs"][self.folder], *ours, *self._arguments.running, *ours]

    def _lines(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        ending = f"-{len(self.cpus)}" if len(self.cpus) > 1 else ""
        printed = self.printed(self._command(length, runs, *more)).splitlines()
        lines = [line._replace(name=line.name.removesuffix(ending)) for line in go.lines(printed)]
        if failed := next((line for line in lines if line.status.broken), None):
            raise Refused(failed.status, f"{failed.name}: {failed.reason}")
        if not any(line.endswith("PASS") for line in printed):
            raise Refused(Status.FAILED, "its program exited before it had run all its benchmarks")
        return lines

    def _results(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        lines = [line for line in self._lines(length, runs, *more) if line.name == self._name]
        if any(line.status == Status.SKIPPED for line in lines):
            raise Refused(Status.SKIPPED, "it skips itself")
        if not lines:
            raise Refused(Status.FAILED, "it no longer runs by that name")
        if not all(math.isfinite(line.figures.get(self._unit, math.nan)) for line in lines):
            raise Refused(Status.FAILED, f"it does not report {self._unit} in every run")
        return lines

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
        self.folder, self._name, self._unit = json.loads(case.address)
        self._least = self._length(self._name)
        self.observed = Measurement()

    def _timed(self, seconds: float = 0, runs: int = 1) -> list[go.Line]:
        """Return at least so many runs, of which the last is past any slow first call."""
        length, is_long = f"{max(seconds, self._least):.6f}s", self._least >= _LENGTHS[-2]
        lines = self._results(length, runs if is_long else max(2, runs))
        return lines if lines[1:] or lines[0].calls > 1 else self._results(length, 2)

    def _pace(self, case: SuiteCase) -> float:
        """Return roughly how long one call takes."""
        if case.name not in self._call_seconds:
            self._call_seconds[case.name] = _seconds(self._timed()[-1])
        return self._call_seconds[case.name]

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [self._added_memory(self._pace(case))]
        if metric.source in (HARDWARE, VALGRIND):
            return [self._count_per_call(metric, self._pace(case))]
        if metric == ALLOCATIONS:
            return [self._allocations(self._pace(case))]
        if metric == MEAN:
            seconds = self._pace(case)
            return [_seconds(self._timed(calls_for_mean(seconds) * seconds)[-1])]
        lines = [] if case.name in self._call_seconds else self._timed()
        seconds = self._call_seconds.setdefault(case.name, _seconds(lines[-1]) if lines else 0)
        runs = max(1, min(_RUNS, int(_PROCESS_SECONDS / max(seconds, self._least))))
        return self._figures(lines if len(lines) >= runs else self._timed(runs=runs))

    def _figures(self, lines: list[go.Line]) -> list[float]:
        """Return the samples of a process's runs, and note what else they show."""
        last, first_call = lines[-1].figures, _seconds(lines[0])
        counters = {unit: value for unit, value in last.items() if unit not in _NOT_COUNTERS}
        if self._unit != _TIME:
            self.observed, scale = Measurement(counters=counters), self._metric(self._unit)[1]
            return [line.figures[self._unit] * scale for line in lines[1:] or lines]
        rate = last.get("MB/s", 0) * 1e6
        self.observed = Measurement(
            work={"bytes/s": rate * _seconds(lines[-1])} if rate else {},
            counters=counters,
            first_call=first_call,
            until_first_call=first_call,
        )
        return list(map(_seconds, lines))

    def _allocations(self, call_seconds: float) -> float:
        """Count two runs that differ only in their number of calls, which leaves out set-up."""
        calls = max(1, int(_PROCESS_SECONDS / 4 / call_seconds))
        calls = max(calls, min(10, int(0.2 / call_seconds)))  # Not all calls may allocate.
        runs = [self._results(f"{count}x", 2)[-1].figures for count in (calls, 2 * calls)]
        if not all(ALL_ALLOCATIONS in figures for figures in runs):
            raise Refused(Status.SKIPPED, "this build of Go reports allocs/op only rounded down")
        fewer, more = (figures[ALL_ALLOCATIONS] for figures in runs)
        return round(max(0, more - fewer) / calls, 2)  # The runtime makes a few of its own.

    def _added_memory(self, call_seconds: float) -> float:
        """Return the peak with set-up and one call, less the idle program's, plus any leak."""

        def peak_after(calls: int) -> Peak:  # With eager collection, garbage counts for little.
            return Peak(calls, self.peak_bytes(["env", "GOGC=10", *self._command(f"{calls}x")]))

        idle = [self.built["programs"][self.folder], "-test.list=^$", *self._arguments.running]
        one_call = max(0, self.peak_bytes(self._command("1x")) - self.peak_bytes(idle))
        return one_call + kept_bytes(peak_after, call_seconds, one_call)

    def _count_per_call(self, metric: Metric, call_seconds: float) -> float:
        """Count two runs that differ only in their number of calls."""
        if any("StopTimer" in code for code in self._code().values()):
            raise Refused(Status.SKIPPED, "it stops its timer, which a count cannot follow")
        calls, count = 2 + int(_COUNTED_SECONDS / call_seconds), self._counter(metric)
        fewer, more = (count(self._command(f"{each}x", threads=1)) for each in (calls, 3 * calls))
        return max(0, more - fewer) / (2 * calls)

    def _counter(self, metric: Metric) -> Callable[[list[str]], float]:
        def count(command: list[str]) -> float:
            command = ["env", "GOMAXPROCS=1", *command]
            if metric.source == HARDWARE:
                return float(self.ask("count", command, event=event_of(metric))["count"])
            folder = self.tree.scratch / "callgrind"
            self.run([*command[:2], *callgrind.prefix(self.tree.node, folder), *command[2:]])
            return sum(callgrind.total(callgrind.read(dump)) for dump in folder.iterdir())

        return count

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self.prepare(case, metric)
        tree, call_seconds = self.tree, self._pace(case)
        if metric in (MEMORY, ALLOCATIONS):
            column, weighs = _OF_HEAP[metric == MEMORY]
            return self._own_profile("mem", "1x", column, weighs, "-test.memprofilerate=1")
        if perf.usable(tree.node):
            command = self._command(f"{max(seconds, self._least)}s")
            recording = perf.record(tree.node, self.run, command, tree.scratch, frame_pointers=True)
            return replace(recording.profile(tree.folder), call_seconds=call_seconds)
        found = self._own_profile("cpu", "1s", "samples", stacks.SAMPLES)  # It takes 100 a second.
        return replace(found, call_seconds=call_seconds)

    def _own_profile(self, kind: str, length: str, column: str, weighs: str, *more: str) -> Profile:
        file = self.tree.scratch / "pprof"
        self._results(length, 1, f"-test.{kind}profile={file}", *more)
        text = self.printed(["go", "tool", "pprof", "-raw", "-symbolize=none", str(file)])
        found = pprof.stacks(text, column)
        if kind == "mem":  # Else the program's start, and the profiler itself, would count.
            found = (
                (stack, weight)
                for stack, weight in found
                if any(frame.name.endswith(".runN") for frame in stack)
            )
        return Profile.of("pprof", weighs, found)


_OF_HEAP = {True: ("alloc_space", stacks.BYTES), False: ("alloc_objects", stacks.ALLOCATIONS)}


def _seconds(line: go.Line) -> float:
    """Return the time of one call, even if the benchmark hides it."""
    hidden = line.figures.get(ALL_NANOSECONDS, 0) / max(1, line.calls)
    return (line.figures.get(_TIME) or hidden or _LENGTHS[0] * 1e9) * 1e-9


def _first_unit(line: go.Line) -> str | None:
    """Return the unit of a benchmark's time; or, if it hides that, of its first other figure."""
    ours = (ALL_ALLOCATIONS, ALL_NANOSECONDS, *_OF_MEMORY)
    return (
        _TIME
        if _TIME in line.figures
        else next((unit for unit in line.figures if unit not in ours), None)
    )
