"""`kind = "go"`: the benchmarks that `go test -bench` runs. A turn is a process."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from benchfleet.agent.formats import go
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ALLOCATIONS, HARDWARE, MEAN, MEMORY, P99, VALGRIND, Metric
from benchfleet.agent.metrics.latency import calls_for_mean
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, perf, pprof, stacks
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects.config import GoSuite
from benchfleet.agent.projects.definitions import definitions
from benchfleet.agent.projects.kinds import offers
from benchfleet.agent.projects.kinds.compiled import SelfBuilt, in_folder
from benchfleet.agent.projects.kinds.offers import Offers
from benchfleet.agent.projects.kinds.runner import Found
from benchfleet.agent.projects.messages import Step, SuiteCase
from benchfleet.agent.projects.native_source import code_digest
from benchfleet.agent.projects.python_source import digest

# A run lasts the first of these that dwarfs any timed set-up. The last is Go's own default.
_LENGTHS, _DWARFS = (0.002, 0.02, 0.2, 1), 50
_RUNS, _PROCESS_SECONDS = 6, 0.04  # Short processes were no noisier than long ones.
_COUNTED_SECONDS = 0.005  # Of calls. A process's own instructions vary by some tens of thousands.
_DEFINED = re.compile(r"^func (Benchmark(?![a-z])\w*)\(", re.MULTILINE)
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")


class Go(SelfBuilt[GoSuite]):
    has_counters = True

    @cached_property
    def _call_seconds(self) -> dict[str, float]:
        return {}

    def compile(self, step: Step) -> dict[str, str]:
        """Return the program of each package that has a benchmark, by its folder."""
        suite, programs = self.suite, {}
        tags = [word for word in suite.args if re.match(r"--?(tags|mod|modfile)=", word)]
        listing = ["go", "list", "-e", "-f={{.Dir}}", *tags, *suite.packages]
        for path in map(
            Path, filter(None, step(in_folder(suite.path, listing), read=True).split("\n"))
        ):
            if any(b"func Benchmark" in file.read_bytes() for file in path.glob("*_test.go")):
                folder = os.path.relpath(path, self.tree.folder)
                program = self.products / f"{digest(os.fsencode(folder))[:8]}.test"
                step(
                    in_folder(
                        folder, ["go", "test", "-c", "-vet=off", f"-o={program}", *suite.args]
                    )
                )
                programs[folder] = str(program)
        return programs

    def cases(self) -> list[SuiteCase]:
        found, others = list[Found](), []
        for self.folder, program in self.built.items():  # noqa: B020
            try:
                listed = (
                    self.printed([program, "-test.list=^Benchmark"])
                    if Path(program).exists()
                    else ""
                )
            except Refused as error:
                others.append(self.unlisted(self.folder, error))
                continue
            functions = re.findall(r"^Benchmark\w*$", listed, re.MULTILINE)
            files = (self.tree.folder / self.folder).glob("*_test.go")
            defined = {
                own for file in files for own in _DEFINED.findall(file.read_text(errors="replace"))
            }
            reason = "build tags leave it out: add -tags=NAME to args"
            others += [self.skipped(name, reason) for name in sorted(defined - {*functions})]
            for self._name in functions:
                try:
                    own, skipped = self._list_function()
                    found += own
                    others += [self.skipped(name, "it skips itself") for name in skipped]
                except Refused as error:
                    others.append(self.unlisted(self._name, error))
        return [*self.named(found), *others]

    def _list_function(self) -> tuple[list[Found], list[str]]:
        """Run a function, which alone shows its sub-benchmarks. Return those, and the skipped."""
        lines = self._lines("1x")
        once = {line.name: _seconds(line) for line in lines if line.figures}
        if once and min(once.values()) < _LENGTHS[-1]:
            self._note_timed_set_ups(3 if sum(once.values()) < 0.1 else 1)
        sources = {file: code_digest(code.encode()) for file, code in self._code().items()}
        found = [
            Found(self.folder, name, json.dumps([self.folder, name]), sources) for name in once
        ]
        skipped = [line.name for line in lines if line.status == Status.SKIPPED]
        return found, skipped if lines else [self._name]

    def _note_timed_set_ups(self, runs: int) -> None:
        """Mark the cases that time their set-up too, which a short run would give too much weight.

        The mark outlasts the revision, since both sides of a gate must run for equally long.
        """
        one, two = dict[str, float](), dict[str, float]()
        for least, calls in ((one, 1), (two, 2)):
            for line in (line for line in self._lines(f"{calls}x", runs) if line.figures):
                least[line.name] = min(least.get(line.name, 1e9), _seconds(line) * calls)
        for name in one.keys() & two.keys():
            if (set_up := 2 * one[name] - two[name]) > one[name] / 4:
                length = next((own for own in _LENGTHS if own > _DWARFS * set_up), _LENGTHS[-1])
                self._mark(name).write_text(str(max(length, self._length(name))))

    def _length(self, name: str) -> float:
        mark = self._mark(name)
        return float((mark.exists() and mark.read_text()) or _LENGTHS[0])

    def _mark(self, name: str) -> Path:
        return self.tree.lasting / f"go-set-up-{digest(json.dumps([self.folder, name]).encode())}"

    def _code(self) -> dict[str, str]:
        """Return the present benchmark's function, by its file."""
        function, found = self._name.partition("/")[0], {}
        for path in (self.tree.folder / self.folder).glob("*_test.go"):
            if f"func {function}(" in (text := path.read_text(errors="replace")):
                for own in (own for own in definitions(path.name, text) if own.name == function):
                    file = os.path.relpath(path, self.tree.folder)
                    found[file] = "\n".join(text.split("\n")[own.first - 1 : own.last])
        return found

    def _command(self, length: str, runs: int = 1, threads: int = 0) -> list[str]:
        pattern = "/".join(
            "^" + _SPECIAL.sub(r"\\\g<0>", part) + "$" for part in self._name.split("/")
        )
        options = {"run": "^$", "bench": pattern, "benchtime": length, "count": runs, "v": "true"}
        options |= {"benchmem": "true", "cpu": threads or len(self.cpus)}
        return [
            self.built[self.folder],
            *(f"-test.{key}={value}" for key, value in options.items()),
        ]

    def _lines(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        ending = f"-{len(self.cpus)}" if len(self.cpus) > 1 else ""
        printed = self.printed([*self._command(length, runs), *more]).splitlines()
        return [line._replace(name=line.name.removesuffix(ending)) for line in go.lines(printed)]

    def _results(self, length: str, runs: int = 1, *more: str) -> list[go.Line]:
        own = [line for line in self._lines(length, runs, *more) if line.name == self._name]
        if any(line.status == Status.SKIPPED for line in own):
            raise Refused(Status.SKIPPED, "it skips itself")
        if not own or not all(map(_seconds, own)):
            raise Refused(
                Status.FAILED, "it reports no time" if own else "it no longer runs by that name"
            )
        return own

    def offers(self) -> Offers:
        counts = offers.of_processor(no_valgrind=offers.without(self.tree.node, "valgrind"))
        return {
            MEAN: None,
            P99: "Go does not time single calls",
            MEMORY: None,
            ALLOCATIONS: None,
            **counts,
        }

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self.folder, self._name = json.loads(case.address)
        self._least = self._length(self._name)
        self.observed = Measurement()

    def _timed(self, seconds: float = 0, runs: int = 1) -> list[go.Line]:
        return self._results(f"{max(seconds, self._least):.6f}s", runs)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric == MEMORY:
            return [
                self.added_memory(self._command("1x"), [self.built[self.folder], "-test.list=^$"])
            ]
        if metric.source in (HARDWARE, VALGRIND):
            return [self._count_per_call(metric)]
        if metric == ALLOCATIONS:
            return [self._timed(_PROCESS_SECONDS)[0].figures["allocs/op"]]
        seconds = self._call_seconds.get(case.name)
        if metric == MEAN:
            seconds = seconds or _seconds(self._timed()[0])
            return [_seconds(self._timed(calls_for_mean(seconds) * seconds)[0])]
        lines = [] if seconds else self._timed()
        self._call_seconds[case.name] = seconds = seconds or _seconds(lines[0])
        runs = max(1, min(_RUNS, int(_PROCESS_SECONDS / max(seconds, self._least))))
        lines = lines if len(lines) == runs else self._timed(runs=runs)
        counters = {unit: own for unit, own in lines[-1].figures.items() if unit != "ns/op"}
        rate = counters.pop("MB/s", 0) * 1e6
        work = {"bytes/s": rate * _seconds(lines[-1])} if rate else {}
        self.observed = Measurement(work=work, counters=counters)
        return list(map(_seconds, lines))

    def _count_per_call(self, metric: Metric) -> float:
        """Count two runs that differ only in their number of calls."""
        if any("StopTimer" in code for code in self._code().values()):
            raise Refused(Status.SKIPPED, "it stops its timer, which a count cannot follow")
        calls = 2 + int(_COUNTED_SECONDS / _seconds(self._timed()[0]))
        count = self._counter(metric)
        fewer, more = (count(self._command(f"{own}x", threads=1)) for own in (calls, 3 * calls))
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
        tree, call_seconds = self.tree, _seconds(self._timed()[0])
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
            found = (own for own in found if any(frame.name.endswith(".runN") for frame in own[0]))
        return Profile.of("pprof", weighs, found)


_OF_HEAP = {True: ("alloc_space", stacks.BYTES), False: ("alloc_objects", stacks.ALLOCATIONS)}


def _seconds(line: go.Line) -> float:
    return line.figures.get("ns/op", 0) * 1e-9
